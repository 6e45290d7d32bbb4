//! A command in progress, on pipes or on a terminal, and what it printed.

use std::{
    ffi::CStr,
    fs::File,
    io::{Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use rustix::{
    process::{Pid, Signal, kill_process},
    termios::{Winsize, tcsetwinsize},
};
use serde_json::Value;

use super::PATIENCE;

#[derive(Debug)]
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Checks that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// One document a line.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs a command with no deadline, as a first build may take minutes.
pub fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Output { code: output.status.code(), stdout, stderr }
}

/// All that has come from a stream so far.
#[derive(Default)]
struct Tap {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Tap {
    fn on(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let filled = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut block = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut block) {
                filled.lock().unwrap().extend(&block[..length]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into()
    }

    fn has_ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

/// Dropping it kills the command.
pub struct Running {
    child: Child,
    stdin: Option<File>,
    stdout: Tap,
    stderr: Tap,
}

impl Running {
    /// Standard input is as `command` has it; if that is a pipe, [`Self::type_in`] writes to it.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdin = child.stdin.take().map(|pipe| OwnedFd::from(pipe).into());
        let (stdout, stderr) = (Tap::on(child.stdout.take().unwrap()), Tap::on(child.stderr.take().unwrap()));
        Self { child, stdin, stdout, stderr }
    }

    /// With standard input and error on a terminal of 24 rows and 100 columns.
    pub fn on_terminal(command: Command) -> Self {
        Self::with_terminal(command, false)
    }

    /// With standard output there too. [`Self::screen`] gives what it has drawn.
    pub fn on_whole_terminal(command: Command) -> Self {
        Self::with_terminal(command, true)
    }

    pub fn screen(&self) -> vt100::Screen {
        let mut terminal = vt100::Parser::new(24, 100, 0);
        terminal.process(&self.stderr.bytes.lock().unwrap());
        terminal.screen().clone()
    }

    /// Waits until the screen shows `text`, and gives all that it shows.
    #[track_caller]
    pub fn wait_to_see(&self, text: &str) -> String {
        let shown = || self.screen().contents();
        self.wait(&format!("`{text}` on the screen"), || shown().contains(text) || self.has_closed());
        assert!(!self.has_closed(), "it ended without `{text}`: {}", self.stderr());
        shown()
    }

    fn with_terminal(mut command: Command, is_whole: bool) -> Self {
        let open = |path: &str| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap();
        let keyboard = open("/dev/ptmx");
        let name = unlock_terminal(&keyboard);
        let end = || open(&name);
        tcsetwinsize(&keyboard, Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        command.env("TERM", "xterm").env("NO_COLOR", "1");
        let stdout = if is_whole { end().into() } else { Stdio::piped() };
        let mut child = command.stdin(end()).stderr(end()).stdout(stdout).spawn().unwrap();
        let (stdout, stderr) =
            (child.stdout.take().map(Tap::on).unwrap_or_default(), Tap::on(keyboard.try_clone().unwrap()));
        Self { child, stdin: Some(keyboard), stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until either stream holds `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let holds = || self.stdout().contains(text) || self.stderr().contains(text);
        self.wait(&format!("`{text}`"), || holds() || self.has_closed());
        assert!(holds(), "it ended without `{text}`\nstdout: {}\nstderr: {}", self.stdout(), self.stderr());
    }

    fn has_closed(&self) -> bool {
        self.stdout.has_ended() && self.stderr.has_ended()
    }

    #[track_caller]
    fn wait(&self, what: &str, holds: impl Fn() -> bool) {
        let began = Instant::now();
        while !holds() {
            assert!(began.elapsed() < PATIENCE, "no {what}\nstdout: {}\nstderr: {}", self.stdout(), self.stderr());
            std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }

    pub fn type_in(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes standard input, and waits for the command and for both its streams to end.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.stdin = None;
        self.wait("end", || self.has_closed());
        Output { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gives the path of the terminal's other end.
#[expect(unsafe_code)]
fn unlock_terminal(keyboard: &File) -> String {
    let (descriptor, mut name) = (keyboard.as_raw_fd(), [0u8; 128]);
    // SAFETY: the descriptor is open, and `name` has the length that is passed.
    let statuses = unsafe {
        [
            libc::grantpt(descriptor),
            libc::unlockpt(descriptor),
            libc::ptsname_r(descriptor, name.as_mut_ptr().cast(), name.len()),
        ]
    };
    assert_eq!(statuses, [0; 3]);
    CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap().into()
}
