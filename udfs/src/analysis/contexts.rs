//! Stacks as nodes of one tree, so that a stack is a number and extending it is one look-up.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// An interned name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame(NonZeroU32);

impl Frame {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A stack of frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Context(u32);

impl Context {
    pub const EMPTY: Self = Self(0);

    /// Below [`Contexts::len`], and above the index of the context's parent.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Node {
    parent: Context,
    frame: Frame,
    depth: u32,
}

/// One that was deserialised can be read and adopted, but not added to.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contexts {
    names: Vec<Arc<str>>,
    #[serde(skip)]
    frames: FxHashMap<Arc<str>, Frame>,
    /// By frame.
    #[serde(skip)]
    bracketed: Vec<Option<Frame>>,
    /// Context `n` is node `n - 1`.
    nodes: Vec<Node>,
    #[serde(skip)]
    children: FxHashMap<(Context, Frame), Context>,
    #[serde(skip)]
    joined: FxHashMap<(Context, Context), Context>,
}

impl Contexts {
    pub fn frame(&mut self, name: &str) -> Frame {
        if let Some(&frame) = self.frames.get(name) {
            return frame;
        }
        let frame = Frame(NonZeroU32::MIN.saturating_add(self.names.len() as u32));
        let name: Arc<str> = name.into();
        self.names.push(Arc::clone(&name));
        self.frames.insert(name, frame);
        frame
    }

    /// `[name]` for `name`.
    #[inline]
    pub fn bracketed(&mut self, frame: Frame) -> Frame {
        if let Some(&Some(known)) = self.bracketed.get(frame.index()) {
            return known;
        }
        let made = self.frame(&format!("[{}]", self.name(frame)));
        self.bracketed.resize(self.names.len(), None);
        self.bracketed[frame.index()] = Some(made);
        made
    }

    pub fn name(&self, frame: Frame) -> &str {
        &self.names[frame.index()]
    }

    #[inline]
    pub fn push(&mut self, parent: Context, frame: Frame) -> Context {
        self.children.get(&(parent, frame)).copied().unwrap_or_else(|| self.add(parent, frame))
    }

    #[cold]
    fn add(&mut self, parent: Context, frame: Frame) -> Context {
        let depth = self.depth(parent) as u32 + 1;
        *self.children.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push(Node { parent, frame, depth });
            Context(self.nodes.len() as u32)
        })
    }

    pub fn push_name(&mut self, parent: Context, name: &str) -> Context {
        let frame = self.frame(name);
        self.push(parent, frame)
    }

    /// The frames of `outer`, then those of `inner`.
    pub fn join(&mut self, outer: Context, inner: Context) -> Context {
        let mut missing = Vec::new();
        let mut at = inner;
        let mut joined = loop {
            let Some(node) = self.node(at) else { break outer };
            if let Some(&known) = self.joined.get(&(outer, at)) {
                break known;
            }
            missing.push((at, node.frame));
            at = node.parent;
        };
        for (part, frame) in missing.into_iter().rev() {
            joined = self.push(joined, frame);
            self.joined.insert((outer, part), joined);
        }
        joined
    }

    /// The same stack as `context` of `other`. `known` remembers what has been brought over from there.
    pub fn adopt(
        &mut self,
        other: &Self,
        context: Context,
        known: &mut FxHashMap<Context, Context>,
    ) -> Context {
        let missing: Vec<_> =
            other.lineage(context).take_while(|context| !known.contains_key(context)).collect();
        let outer = missing.last().map_or(context, |&outermost| other.parent(outermost));
        let mut same = known.get(&outer).copied().unwrap_or(Context::EMPTY);
        for context in missing.into_iter().rev() {
            same = self.push_name(same, other.innermost(context).unwrap_or_default());
            known.insert(context, same);
        }
        same
    }

    /// The same stacks as all of `other`'s, by their indexes there.
    pub fn adopt_all(&mut self, other: &Self) -> Vec<Context> {
        let frames: Vec<_> = other.names.iter().map(|name| self.frame(name)).collect();
        let mut same = vec![Context::EMPTY];
        for node in &other.nodes {
            same.push(self.push(same[node.parent.index()], frames[node.frame.index()]));
        }
        same
    }

    /// For each context, the place of its last frame among all names in their order.
    pub fn ranks(&self) -> impl Fn(Context) -> u32 {
        let mut order = Vec::from_iter(0..self.names.len());
        order.sort_by_key(|&frame| &self.names[frame]);
        let mut ranks = vec![0; order.len()];
        order.into_iter().zip(0..).for_each(|(frame, rank)| ranks[frame] = rank);
        move |context| self.last_frame(context).map_or(0, |frame| ranks[frame.index()])
    }

    /// A context and those around it, innermost first, without the empty one.
    pub fn lineage(&self, context: Context) -> impl Iterator<Item = Context> {
        let outwards = std::iter::successors(Some(context), |&inner| Some(self.parent(inner)));
        outwards.take_while(|&context| context != Context::EMPTY)
    }

    pub fn last_frame(&self, context: Context) -> Option<Frame> {
        self.node(context).map(|node| node.frame)
    }

    fn node(&self, context: Context) -> Option<Node> {
        self.nodes.get(context.index().checked_sub(1)?).copied()
    }

    /// The number of frames.
    pub fn depth(&self, context: Context) -> usize {
        self.node(context).map_or(0, |node| node.depth as usize)
    }

    pub fn parent(&self, context: Context) -> Context {
        self.node(context).map_or(Context::EMPTY, |node| node.parent)
    }

    pub fn innermost(&self, context: Context) -> Option<&str> {
        self.node(context).map(|node| self.name(node.frame))
    }

    /// Root first.
    pub fn stack(&self, context: Context) -> Vec<&str> {
        let nodes = std::iter::successors(self.node(context), |node| self.node(node.parent));
        let mut names: Vec<_> = nodes.map(|node| self.name(node.frame)).collect();
        names.reverse();
        names
    }

    /// Counts the empty context too.
    pub fn len(&self) -> usize {
        self.nodes.len() + 1
    }

    /// All but the empty context, parents first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Context> + use<> {
        (1..self.len() as u32).map(Context)
    }
}
