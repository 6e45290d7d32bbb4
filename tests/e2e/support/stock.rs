//! Stock wasmtime: its default settings and its own WASI, as its command line has them.

use std::path::Path;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER,
};
use wasmtime::{
    Engine, Result, Store,
    component::{Component, Linker, ResourceTable},
    format_err,
};
use wasmtime_wasi::{
    FsPerms, WasiCtx, WasiCtxView, WasiView,
    p2::{add_to_linker_sync, bindings::sync::CommandPre, pipe::MemoryOutputPipe},
};

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// A compiled command.
pub struct Stock(CommandPre<State>);

impl Stock {
    pub fn compile(path: &str) -> Result<Self> {
        let (engine, mut wasm) = (Engine::default(), std::fs::read(path)?);
        if wasm.starts_with(b"\0asm\x01") {
            let adapted = wit_component::ComponentEncoder::default().module(&wasm);
            let adapted = adapted.and_then(|encoder| encoder.adapter(PREVIEW1, ADAPTER)?.encode());
            wasm = adapted.map_err(|error| format_err!("{error}"))?;
        }
        let mut linker = Linker::new(&engine);
        add_to_linker_sync(&mut linker)?;
        Ok(Self(CommandPre::new(linker.instantiate_pre(&Component::from_binary(&engine, &wasm)?)?)?))
    }

    /// Gives what it prints. It finds each of the `granted` directories of `work` in its root.
    pub fn run(&self, work: &Path, granted: &[&str], args: &[&str]) -> Result<String> {
        let (mut wasi, output) = (WasiCtx::builder(), MemoryOutputPipe::new(usize::MAX));
        wasi.allow_blocking_current_thread(true).arg("stock").args(args).stdout(output.clone()).inherit_stderr();
        for name in granted {
            wasi.preopened_dir(work.join(name), format!("/{name}"), FsPerms::ReadWrite)?;
        }
        let mut store = Store::new(self.0.engine(), State(wasi.build(), ResourceTable::new()));
        let ended = self.0.instantiate(&mut store)?.wasi_cli_run().call_run(&mut store)?;
        ended.map_err(|()| format_err!("the command failed"))?;
        Ok(String::from_utf8(output.contents().into())?)
    }
}
