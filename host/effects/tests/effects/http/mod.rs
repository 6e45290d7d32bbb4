mod bodies;
mod limits;
mod requests;
mod rig;
mod routes;
mod secrets;
