//! Joins the members of two steps that have the same item.

use std::collections::HashMap;
use std::ops::Range;

use anagrammer_proto::api::Link;
use anagrammer_proto::row::{self, Row};
use anagrammer_spec::items::Items;

use crate::MAX_LISTED_MEMBERS;
use crate::links::LinkList;
use crate::step::Step;

/// Items are compared by what both steps have: a line or an index, and the parameters of the same names.
pub fn links(step: &Step, earlier: &Step) -> Result<Vec<Link>, String> {
    if let Some(first) = offset_in_array(step, earlier) {
        return Ok(vec![Link::pairwise(step.members(), first)]);
    }
    let refusal = |problem: &str| format!("{}: after_each names {}, but {problem}", step.name, earlier.name);
    if !step.is_listed() || !earlier.is_listed() {
        return Err(refusal(&format!("it needs both lists beforehand, of at most {MAX_LISTED_MEMBERS} members")));
    }
    let by_plain_value = [step, earlier].iter().all(|step| step.placeholders().for_item().is_some());
    let shared = Vec::from_iter(step.params.iter().filter(|name| earlier.params.contains(name)));
    if !by_plain_value && shared.is_empty() {
        return Err(refusal("the two have neither items nor a parameter in common; use after"));
    }
    let keys = |step: &Step, item: &str| {
        let row = Row::new(item, &step.params);
        let value_of = |name: &&String| row.params().find(|(own, _)| own == name).map(|(_, value)| value);
        let plains = if by_plain_value { row.plain() } else { &[""] };
        Vec::from_iter(plains.iter().map(|plain| row::join(shared.iter().filter_map(value_of).chain([*plain]))))
    };
    let mut by_key = HashMap::<String, Vec<Range<u32>>>::new();
    for (index, item) in earlier.listed_items() {
        for key in keys(earlier, &item) {
            let members = by_key.entry(key).or_default();
            match members.last_mut().filter(|last| last.end == index) {
                Some(last) => last.end += 1,
                None => members.push(index..index + 1),
            }
        }
    }
    let mut links = LinkList::default();
    for (index, item) in step.listed_items() {
        let mut needed = Vec::new();
        for key in keys(step, &item) {
            let lone = || refusal(&format!("that has no member with the item of {}", step.member_name(index)));
            needed.extend_from_slice(by_key.get(&key).ok_or_else(lone)?);
        }
        links.add(index..index + 1, needed);
    }
    Ok(links.into_links())
}

/// If the step's numbers are a run of the earlier one's, where that starts. Such arrays may be of any size.
fn offset_in_array(later: &Step, earlier: &Step) -> Option<u32> {
    let Items::Range { first, step, count, width } = later.items else { return None };
    let Items::Range { first: their_first, step: their_step, count: their_count, width: their_width } = earlier.items
    else {
        return None;
    };
    let distance = first.checked_sub(their_first)?;
    let offset = u32::try_from(distance.checked_div(step)?).ok()?;
    let is_run = step == their_step && width == their_width && distance % step == 0;
    (is_run && offset.checked_add(count)? <= their_count).then_some(offset)
}
