//! A run's causes, as something to draw.
//!
//! Invariant: the drawing is no larger than the log. Nodes that share a list of causes are joined to
//! them through one junction, not each to each.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use plane_graph::{Failure, NodeId, fold::NodeStatus, outline::Shape};
use serde::{Deserialize, Serialize};

use super::{
    Subject,
    brief::{failure_message, label},
    subject::outline,
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Graph {
    pub run: Subject,
    /// With more vertices and edges than this, nodes of one type and status are drawn as one.
    pub fold_above: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Drawing {
    pub vertices: Vec<Vertex>,
    /// From cause to consequence, as positions in `vertices`.
    pub edges: Vec<(usize, usize)>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Vertex {
    pub figure: Figure,
    pub status: Option<NodeStatus>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    Node {
        id: NodeId,
        name: String,
        label: Option<String>,
        failure: Option<String>,
    },
    Group {
        name: String,
        count: u64,
    },
    Junction,
    /// How the run ended.
    Outcome,
}

impl Request for Graph {
    const NAME: &str = "graph";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Drawing;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Drawing, Failure> {
        let outline = outline(&runtime.engine, self.run.log(&runtime.engine).await?, false).await?;
        let (shape, root) = (&outline.shape, outline.facts.root.filter(|_| outline.facts.summary.status.has_ended()));
        let is_too_large = |size| self.fold_above.is_some_and(|most| size > most);
        let whole = (!is_too_large(shape.count())).then(|| Drawing::of(shape, root));
        let mut drawing = whole.filter(|it| !is_too_large(it.size())).unwrap_or_else(|| Drawing::folded(shape, root));
        for vertex in &mut drawing.vertices {
            if let Figure::Node { id, label: its_label, failure, .. } = &mut vertex.figure {
                let (log, detail) = (&outline.log, outline.detail(*id).await?);
                (*its_label, *failure) = (label(log, &detail).await?, failure_message(log, &detail).await?);
            }
        }
        Ok(drawing)
    }
}

impl Drawing {
    pub fn size(&self) -> usize {
        self.vertices.len() + self.edges.len()
    }

    /// `root` is the node whose outcome is the run's, if it has one.
    fn of(shape: &Shape, root: Option<NodeId>) -> Self {
        let mut drawing = Self { vertices: shape.ids().map(|id| Vertex::of(shape, id)).collect(), edges: Vec::new() };
        sharing_causes(shape, |causes, consequences| {
            let [causes, consequences] = [causes, consequences].map(|nodes| nodes.iter().map(|node| node.0 as usize));
            if causes.len() * consequences.len() > causes.len() + consequences.len() {
                let junction = drawing.add(Figure::Junction, None);
                drawing.edges.extend(causes.map(|cause| (cause, junction)));
                drawing.edges.extend(consequences.map(|consequence| (junction, consequence)));
            } else {
                drawing.edges.extend(consequences.flat_map(|to| causes.clone().map(move |from| (from, to))));
            }
        });
        drawing.add_outcome(shape, root, |node| node.0 as usize);
        drawing
    }

    fn folded(shape: &Shape, root: Option<NodeId>) -> Self {
        let mut groups: Vec<Option<Vertex>> = shape.sorts().iter().map(|_| None).collect();
        for id in shape.ids() {
            match &mut groups[shape.sort(id)] {
                Some(Vertex { figure: Figure::Group { count, .. }, .. }) => *count += 1,
                Some(vertex) => vertex.figure = Figure::Group { name: shape.name(id).into(), count: 2 },
                group => *group = Some(Vertex::of(shape, id)),
            }
        }
        let mut edges = BTreeSet::new();
        sharing_causes(shape, |causes, consequences| {
            let sorts = |nodes: &[NodeId]| nodes.iter().map(|&node| shape.sort(node)).collect::<BTreeSet<_>>();
            let targets = sorts(consequences);
            edges.extend(sorts(causes).into_iter().flat_map(|from| targets.iter().map(move |&to| (from, to))));
        });
        let mut drawing = Self { vertices: groups.into_iter().flatten().collect(), edges: edges.into_iter().collect() };
        drawing.add_outcome(shape, root, |node| shape.sort(node));
        drawing
    }

    fn add(&mut self, figure: Figure, status: Option<NodeStatus>) -> usize {
        self.vertices.push(Vertex { figure, status });
        self.vertices.len() - 1
    }

    fn add_outcome(&mut self, shape: &Shape, root: Option<NodeId>, vertex_of: impl Fn(NodeId) -> usize) {
        let Some(root) = root else { return };
        let outcome = self.add(Figure::Outcome, Some(shape.status(root)));
        let grounds = if shape.grounds().is_empty() { &[root] } else { shape.grounds() };
        self.edges.extend(grounds.iter().map(|&node| (vertex_of(node), outcome)).collect::<BTreeSet<_>>());
    }
}

impl Vertex {
    fn of(shape: &Shape, id: NodeId) -> Self {
        let figure = Figure::Node { id, name: shape.name(id).into(), label: None, failure: None };
        Self { figure, status: Some(shape.status(id)) }
    }
}

/// Visits each list of causes once, with the nodes that have it.
pub(super) fn sharing_causes(shape: &Shape, mut visit: impl FnMut(&[NodeId], &[NodeId])) {
    let (mut shared, mut positions) = (Vec::<Vec<NodeId>>::new(), HashMap::new());
    for id in shape.ids() {
        match shape.causes(id) {
            causes @ ([] | [_]) => visit(causes, &[id]),
            causes => {
                let position = *positions.entry(causes.as_ptr()).or_insert(shared.len());
                shared.resize_with(shared.len().max(position + 1), Vec::new);
                shared[position].push(id);
            }
        }
    }
    shared.iter().for_each(|nodes| visit(shape.causes(nodes[0]), nodes));
}
