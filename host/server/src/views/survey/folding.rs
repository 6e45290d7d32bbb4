//! Folds a run's nodes into few enough sets to draw.
//!
//! Invariant: every node is in one set, and the sets are a few screenfuls however wide or deep the run
//! is. Edges between sets form no cycle, apart from a set's edge to itself.

use std::collections::{BTreeSet, HashMap};

use plane_graph::{NodeId, outline::Shape};

use crate::views::graph::sharing_causes;

/// More nodes than this of one type in one row become one set.
const MOST_SIDE_BY_SIDE: usize = 6;
/// A run with more rows keeps its first and last, and those beside a pinned node.
const MOST_ROWS: u32 = 28;
const FIRST_ROWS: u32 = 4;
const LAST_ROWS: u32 = 6;
const MOST_SETS: usize = 120;
/// Laying out takes time for each row that an edge crosses.
const MOST_CROSSED: u32 = 900;

pub(crate) struct Folding {
    /// In the order of their first members. An empty one is a junction.
    pub sets: Vec<Vec<NodeId>>,
    pub edges: Vec<(usize, usize)>,
    /// The longest edges of a very tangled run.
    pub edges_left_out: u64,
    set_of: Vec<u32>,
}

impl Folding {
    /// Each of `pinned` is a set by itself.
    pub fn of(shape: &Shape, pinned: &BTreeSet<NodeId>) -> Self {
        let bands = bands(shape, pinned);
        let mut classes = classes(shape, &bands, pinned, true);
        if classes.len() > MOST_SETS {
            classes = self::classes(shape, &bands, pinned, false);
        }
        let mut room = MOST_SETS.saturating_sub(classes.len());
        let mut sets = Vec::from_iter(pinned.iter().map(|&node| vec![node]));
        for class in classes {
            if class.len() <= MOST_SIDE_BY_SIDE.min(room + 1) && !bands.is_merged(class[0]) {
                room -= class.len() - 1;
                sets.extend(class.into_iter().map(|node| vec![node]));
            } else {
                sets.push(class);
            }
        }
        sets.sort_by_key(|set| set[0]);
        let mut set_of = vec![0; shape.count()];
        for (index, set) in (0..).zip(&sets) {
            set.iter().for_each(|node| set_of[node.0 as usize] = index);
        }
        let mut folding = Self { sets, edges: Vec::new(), edges_left_out: 0, set_of };
        folding.connect(shape, &bands);
        folding
    }

    pub fn set_of(&self, node: NodeId) -> usize {
        self.set_of[node.0 as usize] as usize
    }

    pub fn sets_of(&self, nodes: &[NodeId]) -> Vec<usize> {
        let mut sets = Vec::from_iter(nodes.iter().map(|&node| self.set_of(node)));
        // Neighbours are mostly in one set, which leaves little to sort.
        sets.dedup();
        sets.sort_unstable();
        sets.dedup();
        sets
    }

    fn connect(&mut self, shape: &Shape, bands: &Bands) {
        let band_of = Vec::from_iter(self.sets.iter().map(|set| bands.band(set[0])));
        let (mut edges, mut meetings, mut last) = (BTreeSet::new(), BTreeSet::new(), None);
        sharing_causes(shape, |causes, consequences| match (causes, consequences) {
            (&[cause], &[consequence]) => {
                let edge = (self.set_of(cause), self.set_of(consequence));
                if last.replace(edge) != Some(edge) {
                    edges.insert(edge);
                }
            }
            _ => _ = meetings.insert((self.sets_of(causes), self.sets_of(consequences))),
        });
        let mut measured = Vec::new();
        for (from, to) in meetings {
            let band = |set: &usize| band_of[*set];
            let (above, below) = (from.iter().map(band).max(), to.iter().map(band).min());
            if from.len() * to.len() > from.len() + to.len() && above < below && self.sets.len() < 2 * MOST_SETS {
                let junction = self.sets.len();
                self.sets.push(Vec::new());
                measured.extend(from.iter().map(|set| (below.unwrap_or(0) - band(set), *set, junction)));
                measured.extend(to.iter().map(|&set| (1, junction, set)));
            } else {
                edges.extend(from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to))));
            }
        }
        // Within a band, an edge that leads back stands as a loop on the set that it leads to.
        let onward =
            |(from, to): (usize, usize)| if (band_of[from], from) < (band_of[to], to) { (from, to) } else { (to, to) };
        let edges = BTreeSet::from_iter(edges.into_iter().map(onward));
        measured.extend(edges.into_iter().map(|(from, to)| ((band_of[to] - band_of[from]).max(1), from, to)));
        measured.sort_unstable();
        let mut crossed = 0;
        for (length, from, to) in measured {
            crossed += length;
            if crossed <= MOST_CROSSED { self.edges.push((from, to)) } else { self.edges_left_out += 1 }
        }
    }
}

/// A node's row is its longest line of causes. A band is one row, or a stretch of them drawn as one.
struct Bands {
    rows: Vec<u32>,
    /// By row, with whether it holds other rows too.
    bands: Vec<(u32, bool)>,
}

impl Bands {
    fn row(&self, node: NodeId) -> u32 {
        self.rows[node.0 as usize]
    }

    fn band(&self, node: NodeId) -> u32 {
        self.bands[self.row(node) as usize].0
    }

    fn is_merged(&self, node: NodeId) -> bool {
        self.bands[self.row(node) as usize].1
    }
}

fn bands(shape: &Shape, pinned: &BTreeSet<NodeId>) -> Bands {
    let (mut rows, mut shared) = (vec![0; shape.count()], HashMap::new());
    for id in shape.ids() {
        let causes = shape.causes(id);
        let below = || causes.iter().map(|cause| rows[cause.0 as usize] + 1).max().unwrap_or(0);
        rows[id.0 as usize] =
            if causes.len() < 2 { below() } else { *shared.entry(causes.as_ptr()).or_insert_with(below) };
    }
    let count = rows.iter().max().map_or(0, |last| last + 1);
    let pinned = BTreeSet::from_iter(pinned.iter().map(|node| rows[node.0 as usize]));
    let is_kept = |row: u32| {
        count <= MOST_ROWS
            || row < FIRST_ROWS
            || row + LAST_ROWS >= count
            || pinned.range(row - 1..=row + 1).next().is_some()
    };
    let (mut bands, mut band) = (Vec::<(u32, bool)>::new(), 0);
    for row in 0..count {
        let (is_merged, follows_merged) = (!is_kept(row), bands.last().is_some_and(|last| last.1));
        band += u32::from(!(is_merged && follows_merged));
        bands.push((band, is_merged));
    }
    Bands { rows, bands }
}

/// The nodes that are not pinned, by band and, if `by_type`, by type.
fn classes(shape: &Shape, bands: &Bands, pinned: &BTreeSet<NodeId>, by_type: bool) -> Vec<Vec<NodeId>> {
    let mut types = HashMap::new();
    let type_of = Vec::from_iter(shape.sorts().iter().map(|(name, _)| {
        let next = if by_type { types.len() } else { 0 };
        *types.entry(name).or_insert(next)
    }));
    let (mut classes, mut positions, mut last) = (Vec::<Vec<NodeId>>::new(), HashMap::new(), None);
    let mut pinned = pinned.iter().copied().peekable();
    for id in shape.ids().filter(|id| pinned.next_if_eq(id).is_none()) {
        let key = (type_of[shape.sort(id)], bands.band(id));
        let position = match last {
            Some((known, position)) if known == key => position,
            _ => *positions.entry(key).or_insert(classes.len()),
        };
        last = Some((key, position));
        classes.resize_with(classes.len().max(position + 1), Vec::new);
        classes[position].push(id);
    }
    classes
}
