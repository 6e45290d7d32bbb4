mod cli;
mod network;
mod recovery;
mod sandbox;
