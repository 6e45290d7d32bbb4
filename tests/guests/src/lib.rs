mod cli;
mod network;
mod sandbox;
