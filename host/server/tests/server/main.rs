mod config;
mod drawing;
mod schedule;
