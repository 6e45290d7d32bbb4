//! Tools that work on the files of the machine, and so are offered on standard input and output only.

use futures::{FutureExt, future::BoxFuture};
use plane_graph::Failure;
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub struct LocalTool {
    pub(super) tool: Tool,
    pub(super) call: Box<dyn Fn(Value) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync>,
}

impl LocalTool {
    /// `Input` is a struct, whose doc comments describe the parameters.
    pub fn new<Input, Output, Work>(
        name: &'static str,
        description: &'static str,
        work: impl Fn(Input) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Input: JsonSchema + DeserializeOwned + 'static,
        Output: Serialize,
        Work: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        let call = move |arguments| {
            let working = super::arguments(arguments).map(&work);
            async { super::to_json(working?.await?) }.boxed()
        };
        Self { tool: super::typed_tool::<Input>(name, description), call: Box::new(call) }
    }
}
