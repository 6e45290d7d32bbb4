//! `wasi:sockets`, which links because language runtimes import it whether they use it or not.
//!
//! Invariant: no guest ever holds a socket or looks up a name.

use plane_graph::call::{Level, Note};
use wasmtime::{Result, component::Resource};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily};

use crate::{link::Links, state::State};

struct Network;
enum Addresses {}
enum TcpSocket {}
enum UdpSocket {}
enum IncomingDatagrams {}
enum OutgoingDatagrams {}

/// The methods that both kinds of socket have.
const SOCKET: &str = "start-bind finish-bind local-address remote-address address-family subscribe \
    receive-buffer-size set-receive-buffer-size send-buffer-size set-send-buffer-size";
const TCP: &str = "start-connect finish-connect start-listen finish-listen accept is-listening shutdown \
    set-listen-backlog-size hop-limit set-hop-limit keep-alive-enabled set-keep-alive-enabled \
    keep-alive-idle-time set-keep-alive-idle-time keep-alive-interval set-keep-alive-interval \
    keep-alive-count set-keep-alive-count";
const UDP: &str = "stream unicast-hop-limit set-unicast-hop-limit";

async fn refuse<T: 'static>(state: &mut State) -> Result<(Result<Resource<T>, ErrorCode>,)> {
    if !std::mem::replace(&mut state.wasi.sockets_refused, true) {
        let text = "refused: a node cannot open sockets or look up names; use HTTP, with `--allow-net HOST`";
        state.call(Note::Log(Level::Warn, text.into())).await?;
    }
    Ok((Err(ErrorCode::AccessDenied),))
}

pub fn link(links: &mut Links) -> Result<()> {
    links.wasi("sockets/network")?.resource::<Network>("network")?;
    links
        .wasi("sockets/instance-network")?
        .derived("instance-network", |state, ()| Ok((state.table.push(Network)?,)))?;

    let mut api = links.wasi("sockets/ip-name-lookup")?;
    api.unobtainable::<Addresses>("resolve-address-stream", &["resolve-next-address subscribe"])?;
    api.recorded("resolve-addresses", async |state: &mut State, _: (Resource<Network>, String)| {
        refuse::<Addresses>(state).await
    })?;

    links.wasi("sockets/tcp")?.unobtainable::<TcpSocket>("tcp-socket", &[SOCKET, TCP])?;
    let create = async |state: &mut State, _: (IpAddressFamily,)| refuse::<TcpSocket>(state).await;
    links.wasi("sockets/tcp-create-socket")?.recorded("create-tcp-socket", create)?;

    let mut api = links.wasi("sockets/udp")?;
    api.unobtainable::<UdpSocket>("udp-socket", &[SOCKET, UDP])?;
    api.unobtainable::<IncomingDatagrams>("incoming-datagram-stream", &["receive subscribe"])?;
    api.unobtainable::<OutgoingDatagrams>("outgoing-datagram-stream", &["check-send send subscribe"])?;
    let create = async |state: &mut State, _: (IpAddressFamily,)| refuse::<UdpSocket>(state).await;
    links.wasi("sockets/udp-create-socket")?.recorded("create-udp-socket", create)
}
