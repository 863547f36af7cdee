// Holds most of its memory in vectors that one line collects, behind the standard library's frames.
use std::collections::HashMap;

fn scores(count: u32) -> Vec<u32> {
    (0..count).filter(|score| score % 7 != 0).collect() // scores
}

fn main() {
    let mut records = HashMap::new();
    for id in 0..1000 {
        records.insert(format!("record {}", id), scores(200 + id % 3));
    }
    println!("{}", records.len());
}
