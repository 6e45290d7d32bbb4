mod commands;
mod compiling;
mod determinism;
mod limits;
mod nodes;
mod stock;
mod support;
