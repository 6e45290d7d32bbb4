
mod files;
mod http;
