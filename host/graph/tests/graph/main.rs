mod chain;
mod file_grants;
mod net_grants;
mod service_grants;
mod source;
mod spending;
