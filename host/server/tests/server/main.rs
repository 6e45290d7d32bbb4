mod config;
mod schedule;
