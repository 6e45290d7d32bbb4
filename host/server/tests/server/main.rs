mod config;
mod drawing;
mod fuzz;
mod schedule;
