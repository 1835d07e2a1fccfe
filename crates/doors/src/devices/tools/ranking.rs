//! How alike two texts are.

/// Words are compared by their start, so that "watering" finds "watered".
const STEM_CHARS: usize = 5;

/// By meaning: the cosine of two embeddings.
pub(super) fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    Some(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).filter(|cosine| cosine.is_finite()).unwrap_or_default()
}

/// By words: for each text, the share of the query that it has, where a rare word counts for more.
pub(super) fn by_words(query: &str, texts: &[&str]) -> Vec<f64> {
    let texts: Vec<Vec<String>> = texts.iter().map(|text| stems(text)).collect();
    let (mut scores, mut whole) = (vec![0.0; texts.len()], 0.0);
    for wanted in stems(query) {
        // Some scripts put no spaces between words.
        let has = |stem: &String| match wanted.is_ascii() {
            true => {
                *stem == wanted
                    || wanted.len().min(stem.len()) >= 3
                        && (stem.starts_with(&wanted) || wanted.starts_with(stem))
            }
            false => stem.contains(&wanted),
        };
        let found: Vec<usize> = (0..texts.len()).filter(|text| texts[*text].iter().any(has)).collect();
        let weight = (1.0 + texts.len() as f64 / (1 + found.len()) as f64).sqrt();
        found.iter().for_each(|text| scores[*text] += weight);
        whole += weight;
    }
    scores.iter().map(|score| if whole > 0.0 { score / whole } else { 0.0 }).collect()
}

fn stems(text: &str) -> Vec<String> {
    let words =
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase);
    let stem = |word: String| if word.is_ascii() { word.chars().take(STEM_CHARS).collect() } else { word };
    let mut stems: Vec<String> = words.map(stem).collect();
    stems.sort();
    stems.dedup();
    stems
}
