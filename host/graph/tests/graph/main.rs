mod chain;
mod file_grants;
mod fuzz;
mod net_grants;
mod service_grants;
mod source;
mod spending;
