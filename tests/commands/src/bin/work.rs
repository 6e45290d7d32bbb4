//! `work JOB N` computes or uses the files in `data`, for the benchmark, and prints a sum to check.

use std::{
    collections::BTreeMap,
    fs::File,
    hint::black_box,
    io::{self, Read, Write},
};

use fastrand::Rng;

const MEBIBYTE: usize = 1 << 20;
const SMALL: usize = 1 << 10;
const BUFFER: usize = 64 << 10;

/// Sorts, formats and counts, as most nodes do.
fn integers(round: u64) -> u64 {
    let mut random = Rng::with_seed(round);
    let mut numbers: Vec<u32> = (0..20_000).map(|_| random.u32(..5000)).collect();
    let mut counts = BTreeMap::<String, u64>::new();
    numbers.iter().for_each(|number| *counts.entry(number.to_string()).or_default() += 1);
    numbers.sort_unstable();
    counts.values().zip(numbers).map(|(count, number)| count * u64::from(number)).sum()
}

/// Multiplies two matrices.
fn floats(round: u64) -> u64 {
    const SIDE: usize = 160;
    let mut random = Rng::with_seed(round);
    let [a, b] = [(); 2].map(|()| Vec::from_iter((0..SIDE * SIDE).map(|_| random.f64())));
    let dot = |row: &[f64], column: &[f64]| row.iter().zip(column).map(|(x, y)| x * y).sum::<f64>();
    a.chunks(SIDE).flat_map(|row| b.chunks(SIDE).map(move |column| dot(row, column) as u64)).sum()
}

fn sum(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).fold(0, u64::wrapping_add)
}

fn read(index: u64, buffer: &mut [u8]) -> io::Result<u64> {
    let (mut file, mut total) = (File::open(format!("data/{index}"))?, 0_u64);
    while let length @ 1.. = file.read(buffer)? {
        total = total.wrapping_add(sum(&buffer[..length]));
    }
    Ok(total)
}

/// No two pieces are alike, so that a store cannot keep them once.
fn write(index: u64, size: usize, buffer: &mut [u8]) -> io::Result<u64> {
    let (mut file, mut state) = (File::create(format!("data/{index}"))?, Rng::with_seed(index).u64(..));
    for _ in 0..size / buffer.len() {
        for word in buffer.as_chunks_mut().0 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            *word = state.to_le_bytes();
        }
        file.write_all(buffer)?;
    }
    Ok(state)
}

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (n, mut buffer) = (args[1].parse::<u64>().unwrap(), vec![0; BUFFER]);
    let mut each = |job: fn(u64, &mut [u8]) -> io::Result<u64>| {
        (0..n).try_fold(0, |all, index| job(black_box(index), &mut buffer).map(|one| all ^ one))
    };
    let total = match args[0].as_str() {
        "integers" => each(|round, _| Ok(integers(round)))?,
        "floats" => each(|round, _| Ok(floats(round)))?,
        "read-small" => each(read)?,
        "write-small" => each(|index, buffer| write(index, SMALL, &mut buffer[..SMALL]))?,
        "read" => read(0, &mut buffer)?,
        "write" => write(0, n as usize * MEBIBYTE, &mut buffer)?,
        other => panic!("no such job: {other}"),
    };
    println!("{total}");
    Ok(())
}
