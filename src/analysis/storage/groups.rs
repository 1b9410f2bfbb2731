//! Union-find over byte ranges that lie at fixed distances from each other.

/// What is true of a whole group. Its edges are relative to the start of its root.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub low: i128,
    pub high: i128,
    pub device: u32,
    /// The nesting depth of the outermost graph that has a member.
    pub depth: u32,
    members: u32,
}

#[derive(Default)]
pub(super) struct Groups {
    /// Each member's parent, and its own start relative to the parent's. A root is its own parent.
    links: Vec<(usize, i128)>,
    groups: Vec<Group>,
}

impl Groups {
    /// Adds a member, in a group of its own. Members are numbered from 0.
    pub fn push(&mut self, bytes: u64, device: u32, depth: u32) {
        self.links.push((self.links.len(), 0));
        self.groups.push(Group { low: 0, high: bytes.into(), device, depth, members: 1 });
    }

    /// The member's root, and its start relative to the root's. Joining by size keeps the path short.
    pub fn find(&self, mut member: usize) -> (usize, i128) {
        let mut start = 0;
        while self.links[member].0 != member {
            start += self.links[member].1;
            member = self.links[member].0;
        }
        (member, start)
    }

    pub fn group(&self, member: usize) -> Group {
        self.groups[self.find(member).0]
    }

    /// Makes `part` start `offset` bytes into `whole`, unless they are in one group already.
    pub fn join(&mut self, part: usize, whole: usize, offset: u64) {
        let ((part_root, part_start), (whole_root, whole_start)) = (self.find(part), self.find(whole));
        if part_root == whole_root {
            return;
        }
        let distance = whole_start + i128::from(offset) - part_start;
        let (child, root, distance) = match self.groups[part_root].members <= self.groups[whole_root].members
        {
            true => (part_root, whole_root, distance),
            false => (whole_root, part_root, -distance),
        };
        self.links[child] = (root, distance);
        let (joined, group) = (self.groups[child], &mut self.groups[root]);
        group.low = group.low.min(joined.low + distance);
        group.high = group.high.max(joined.high + distance);
        group.depth = group.depth.min(joined.depth);
        group.members += joined.members;
    }
}
