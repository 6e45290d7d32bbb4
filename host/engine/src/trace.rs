//! Trace context, as the W3C recommendation and OpenTelemetry have it.
//!
//! Invariant: every id follows from the record, so a span has the same ids in a request that goes
//! out, in a live export and in a file.

use plane_graph::{
    Digest, NodeId, RunId, Seq,
    effect::Effect,
    event::{Launch, Origin},
    fold::RunState,
    grants::{Grants, Target},
    http::HttpCall,
    value::encode,
};

pub type SpanId = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceContext {
    pub trace: [u8; 16],
    /// The span that the run's first node belongs to.
    pub parent: Option<SpanId>,
    flags: u8,
}

impl TraceContext {
    /// The label in which a caller gives a run its `traceparent`. Child runs inherit labels.
    pub const LABEL: &str = "traceparent";

    pub fn parse(text: &str) -> Option<Self> {
        fn field<const N: usize>(text: &str) -> Option<[u8; N]> {
            data_encoding::HEXLOWER_PERMISSIVE.decode(text.as_bytes()).ok()?.try_into().ok()
        }
        let mut fields = text.trim().split('-');
        let ([version], trace, parent) = (field(fields.next()?)?, field(fields.next()?)?, field(fields.next()?)?);
        let [flags] = field(fields.next()?)?;
        let is_valid =
            version != 0xff && (version > 0 || fields.next().is_none()) && trace != [0; 16] && parent != [0; 8];
        is_valid.then_some(Self { trace, parent: Some(parent), flags })
    }

    pub fn of(run: RunId, launch: &Launch) -> Self {
        let own = || Self { trace: derive(&launch.top.map_or(run, |(top, _)| top)), parent: None, flags: 1 };
        let context = launch.labels.get(Self::LABEL).and_then(|text| Self::parse(text)).unwrap_or_else(own);
        Self { parent: launch.parent.map(|link| Self::event_span(link.run, link.call)).or(context.parent), ..context }
    }

    /// The span of the effect that was called at `seq`, or of the node that was started there.
    pub fn event_span(run: RunId, seq: Seq) -> SpanId {
        derive(&(run, seq))
    }

    pub fn node_span(run: RunId, state: &RunState, id: NodeId) -> SpanId {
        let node = state.node(id);
        match node.origin {
            Origin::Retry { .. } | Origin::Upgrade(_) => derive(&(run, node.step, id)),
            _ => Self::event_span(run, node.step),
        }
    }

    /// The request with a `traceparent`, if a grant asks for one and the guest has set none.
    pub(crate) fn carried_by(
        effect: &Effect,
        grants: &Grants,
        span: impl FnOnce() -> (Self, SpanId),
    ) -> Option<Effect> {
        let Effect::Http(HttpCall::Send(request)) = effect else { return None };
        let mut tracing = grants.net.iter().filter(|grant| grant.trace).peekable();
        let target = tracing.peek().and_then(|_| Target::new(&request.method, &request.url).ok())?;
        if !tracing.any(|grant| grant.scope.holds(&target)) || request.header(Self::LABEL).next().is_some() {
            return None;
        }
        let (Self { trace, flags, .. }, span) = span();
        let header =
            format!("00-{:032x}-{:016x}-{:02x}", u128::from_be_bytes(trace), u64::from_be_bytes(span), flags & 1);
        let mut request = request.clone();
        request.headers.push((Self::LABEL.into(), header.into()));
        Some(Effect::Http(HttpCall::Send(request)))
    }
}

fn derive<const N: usize>(material: &impl serde::Serialize) -> [u8; N] {
    let digest = Digest::of(&encode(material));
    std::array::from_fn(|index| digest.0[index])
}
