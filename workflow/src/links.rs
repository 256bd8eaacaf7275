//! Collects one step's edges to another as few ranges.

use std::ops::Range;

use anagrammer_proto::api::Link;

/// Links that grow as members are added in order.
#[derive(Default)]
pub struct LinkList {
    links: Vec<Link>,
    /// Where the links are that the last members went into, in the order of what they needed.
    open: Vec<usize>,
}

impl LinkList {
    /// Says that each of `members` needs all of `needed`, which may overlap and come in any order.
    pub fn add(&mut self, members: Range<u32>, needed: Vec<Range<u32>>) {
        let mut open = Vec::new();
        for (place, needs) in merged(needed).into_iter().enumerate() {
            match self.open.get(place).filter(|at| extend(&mut self.links[**at], &members, &needs)) {
                Some(&at) => open.push(at),
                None => {
                    open.push(self.links.len());
                    self.links.push(Link::all(members.clone(), needs));
                }
            }
        }
        self.open = open;
    }

    pub fn into_links(self) -> Vec<Link> {
        self.links
    }
}

impl Extend<Link> for LinkList {
    fn extend<I: IntoIterator<Item = Link>>(&mut self, links: I) {
        self.links.extend(links);
    }
}

/// Takes the members into the link, if they go on where it ends and as it does.
fn extend(link: &mut Link, members: &Range<u32>, needs: &Range<u32>) -> bool {
    if link.members.end != members.start {
        return false;
    }
    let is_one_to_one = link.pairwise || (link.members.len() == 1 && link.needs.len() == 1);
    if is_one_to_one && members.len() == 1 && needs.len() == 1 && needs.start == link.needs.end {
        link.pairwise = true;
        link.needs.end = needs.end;
    } else if link.pairwise || link.needs != *needs {
        return false;
    }
    link.members.end = members.end;
    true
}

fn merged(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}
