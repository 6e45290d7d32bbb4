//! Places a graph's boxes in rows, for `plane graph` and the web page.
//!
//! Invariant: no two boxes overlap, and boxes keep their order as far as their edges allow, so a
//! graph that grows does not jump about. Checked by `boxes_never_overlap`.

use std::collections::HashSet;

use layout::{
    adt::dag::NodeHandle,
    core::{
        base::Orientation::TopToBottom,
        geometry::{Point, Position},
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::{layout::VisualGraph, placer::Placer},
};
use maud::{Markup, html};

/// Between boxes, across and down.
const GAP: (f64, f64) = (20.0, 44.0);
/// The width that an edge takes in a row that it passes through.
const LANE: f64 = 4.0;
const STUB: f64 = 8.0;
/// Around the whole. An edge from a box to itself stays within it.
const MARGIN: f64 = 32.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Frame {
    fn middle(&self) -> f64 {
        self.left + self.width / 2.0
    }

    fn bottom(&self) -> f64 {
        self.top + self.height
    }

    pub fn view_box(&self) -> String {
        format!("{} {} {} {}", self.left, self.top, self.width, self.height)
    }
}

pub struct Route {
    pub from: usize,
    pub to: usize,
    /// As for the `d` of an SVG path.
    pub path: String,
}

#[derive(Default)]
pub struct Layout {
    /// The first box is centred on 0.
    pub boxes: Vec<Frame>,
    pub routes: Vec<Route>,
    pub bounds: Frame,
}

impl Layout {
    /// `sizes` are widths and heights, and `edges` hold positions among them.
    pub fn of(sizes: &[(f64, f64)], edges: &[(usize, usize)]) -> Self {
        if sizes.is_empty() {
            return Self::default();
        }
        let graph = placed(sizes, edges);
        let origin = graph.pos(NodeHandle::new(0)).center().x;
        let frame = |handle| {
            let (middle, size) = (graph.pos(handle).center(), graph.pos(handle).size(false));
            let (left, top) = (middle.x - origin - size.x / 2.0, middle.y - size.y / 2.0);
            Frame { left: left.round(), top: top.round(), width: size.x, height: size.y }
        };
        let frames = Vec::from_iter(graph.iter_nodes().map(frame));
        let (mut unrouted, mut routes) = (HashSet::<_>::from_iter(edges.iter().copied()), Vec::new());
        for upper in 0..sizes.len() {
            for &first in graph.succ(NodeHandle::new(upper)) {
                let onward = |&at: &NodeHandle| graph.is_connector(at).then(|| graph.succ(at)[0]);
                let way = Vec::from_iter(std::iter::successors(Some(first), onward).map(|at| at.get_index()));
                let (lower, is_down) = (way[way.len() - 1], unrouted.remove(&(upper, way[way.len() - 1])));
                let way = Vec::from_iter([upper].iter().chain(&way).map(|&at| frames[at]));
                let (from, to) = if is_down { (upper, lower) } else { (lower, upper) };
                routes.push(Route { from, to, path: curve(&way, is_down) });
            }
        }
        let loops = edges.iter().filter(|(from, to)| from == to);
        routes.extend(loops.map(|&(from, to)| Route { from, to, path: round_trip(frames[from]) }));
        Self { bounds: bounds(&frames), boxes: frames[..sizes.len()].to_vec(), routes }
    }
}

/// After the boxes, it holds a connector for each row that an edge passes through.
fn placed(sizes: &[(f64, f64)], edges: &[(usize, usize)]) -> VisualGraph {
    let position = |(width, height)| {
        Position::new(Point::zero(), Point::new(width, height), Point::zero(), Point::new(GAP.0, GAP.1))
    };
    let mut graph = VisualGraph::new(TopToBottom);
    graph.dag.set_validate(false);
    for _ in sizes {
        graph.add_node(Element::create(ShapeKind::new_box(""), StyleAttr::simple(), TopToBottom, Point::zero()));
    }
    let mut seen = HashSet::new();
    for &(from, to) in edges.iter().filter(|&&(from, to)| from != to && seen.insert((from, to))) {
        graph.add_edge(Arrow::simple(""), NodeHandle::new(from), NodeHandle::new(to));
    }
    graph.to_valid_dag();
    // Its own ordering shuffles the rows fifty times, which is slow, and different for each new box.
    graph.split_long_edges(true);
    let mut across = vec![0.0; graph.num_nodes()];
    for level in 0..graph.dag.num_levels() {
        let mut row = graph.dag.row(level).clone();
        let pull = |at: &NodeHandle| {
            graph.preds(*at).iter().map(|above| across[above.get_index()]).sum::<f64>()
                / graph.preds(*at).len().max(1) as f64
        };
        row.sort_by(|a, b| pull(a).total_cmp(&pull(b)).then(a.cmp(b)));
        let height = row.iter().filter_map(|at| sizes.get(at.get_index())).map(|size| size.1).fold(LANE, f64::max);
        for (index, &at) in row.iter().enumerate() {
            across[at.get_index()] = index as f64;
            *graph.pos_mut(at) = position(sizes.get(at.get_index()).copied().unwrap_or((LANE, height)));
        }
        *graph.dag.row_mut(level) = row;
    }
    Placer::new(&mut graph).layout(false);
    centre_rows(&mut graph);
    graph
}

/// Moves each row under the one above, since the placer leans to one side. Edges that pass through stay straight.
fn centre_rows(graph: &mut VisualGraph) {
    for row in graph.dag.ranks().clone() {
        let links = Vec::from_iter(row.iter().flat_map(|&at| graph.preds(at).iter().map(move |&above| (above, at))));
        let is_passing = |&(above, at): &(NodeHandle, NodeHandle)| graph.is_connector(above) && graph.is_connector(at);
        let has_passing = links.iter().any(is_passing);
        let counted = links.iter().filter(|link| !has_passing || is_passing(link));
        let offsets =
            Vec::from_iter(counted.map(|&(above, at)| graph.pos(above).center().x - graph.pos(at).center().x));
        let shift = offsets.iter().sum::<f64>() / offsets.len().max(1) as f64;
        row.iter().for_each(|&at| graph.pos_mut(at).translate(Point::new(shift, 0.0)));
    }
}

/// From the bottom of the first frame, straight through those between, to the top of the last, or back.
fn curve(way: &[Frame], is_down: bool) -> String {
    let ends = way.iter().flat_map(|frame| [(frame.middle(), frame.top), (frame.middle(), frame.bottom())]);
    let mut points = Vec::from_iter(ends.skip(1).take(way.len() * 2 - 2));
    if !is_down {
        points.reverse();
    }
    // It ends straight, so that its head points squarely at the box.
    let (last, stub) = (points.len() - 1, if is_down { STUB } else { -STUB });
    points[last].1 -= stub;
    let bends = points.windows(2).map(|pair| {
        let ((x0, y0), (x1, y1)) = (pair[0], pair[1]);
        let middle = f64::midpoint(y0, y1);
        format!("C{x0} {middle} {x1} {middle} {x1} {y1}")
    });
    format!("M{} {}{}v{stub}", points[0].0, points[0].1, String::from_iter(bends))
}

fn round_trip(frame: Frame) -> String {
    format!("M{} {}c30 10 30 -34 0 -20", frame.left + frame.width, frame.top + frame.height / 2.0 + 10.0)
}

fn bounds(frames: &[Frame]) -> Frame {
    let least = |of: fn(&Frame) -> f64| frames.iter().map(of).fold(f64::INFINITY, f64::min) - MARGIN;
    let (left, top) = (least(|frame| frame.left), least(|frame| frame.top));
    let (right, bottom) = (-least(|frame| -frame.left - frame.width), -least(|frame| -frame.bottom()));
    Frame { left, top, width: right - left, height: bottom - top }
}

/// A box of a picture that needs no style sheet.
pub struct Plate {
    pub lines: Vec<String>,
    /// As `0xRRGGBB`.
    pub fill: u32,
    pub is_round: bool,
}

/// The head of an edge, which refers to it by `id`.
pub(crate) fn arrowhead(id: &str) -> Markup {
    html! {
        marker id=(id) viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
            markerUnits="userSpaceOnUse" orient="auto" { path d="M1 .8 7.5 4 1 7.2z" fill="context-stroke" {} }
    }
}

/// A whole SVG document.
pub fn picture(plates: &[Plate], edges: &[(usize, usize)]) -> String {
    const CHARACTER: f64 = 7.8;
    const LINE: f64 = 18.0;
    let size = |plate: &Plate| {
        let longest = plate.lines.iter().map(|line| line.chars().count()).max().unwrap_or(0);
        ((longest as f64 * CHARACTER).ceil() + 24.0, plate.lines.len() as f64 * LINE + 14.0)
    };
    let Layout { boxes, routes, bounds } = Layout::of(&Vec::from_iter(plates.iter().map(size)), edges);
    let document = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(bounds.view_box()) width=(bounds.width) height=(bounds.height)
            font-family="monospace" font-size="13" text-anchor="middle" {
            defs { (arrowhead("head")) }
            @for route in &routes { path d=(route.path) fill="none" stroke="#777" marker-end="url(#head)" {} }
            @for (plate, frame) in plates.iter().zip(&boxes) {
                rect x=(frame.left) y=(frame.top) width=(frame.width) height=(frame.height) stroke="#777"
                    rx=(if plate.is_round { 16 } else { 6 }) fill=(format!("#{:06x}", plate.fill)) {}
                @for (index, line) in plate.lines.iter().enumerate() {
                    text x=(frame.middle()) y=(frame.top + 20.0 + index as f64 * LINE) { (line) }
                }
            }
        }
    };
    document.into_string()
}
