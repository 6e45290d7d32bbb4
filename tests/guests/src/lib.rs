mod cli;
mod models;
mod network;
mod programs;
mod recovery;
mod sandbox;
mod tools;
mod web;
