//! The generated bindings. Invariant: none of their types is part of the SDK's documented API.

#![allow(unsafe_code, reason = "generated code")]

wit_bindgen::generate!({
    path: "../../wit/node.wit",
    inline: "
        package plane:sdk;
        world sdk {
            include plane:node/plugin@0.1.0;
            import plane:node/http@0.1.0;
            import plane:node/schemas@0.1.0;
            import plane:node/model@0.1.0;
            import plane:node/tools@0.1.0;
            import plane:node/agents@0.1.0;
            import plane:node/exec@0.1.0;
            import plane:node/mail@0.1.0;
        }
    ",
    generate_all,
});

pub use plane::node::{agents, exec, graph, http, mail, model, report, runs, schemas, tools, types, wait};

#[cfg(target_arch = "wasm32")]
use crate::plugin::Plugin;

#[cfg(target_arch = "wasm32")]
export!(Plugin with_types_in self);

/// No crate has the bindings of `wasi:config`, so this declares the one function that we call.
pub mod config {
    wit_bindgen::generate!({
        inline: "
            package wasi:config@0.2.0-rc.1;
            interface store {
                variant error { upstream(string), io(string) }
                get-all: func() -> result<list<tuple<string, string>>, error>;
            }
            world reader { import store; }
        ",
    });

    pub use wasi::config::store::get_all;
}
