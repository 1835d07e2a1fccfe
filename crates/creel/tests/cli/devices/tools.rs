//! The kinds of tools that drive nothing.

use serde_json::{Value, json};

use super::{Board, Garden, PLANT, assert_says};
use crate::reviewer::stand_in::{Model, completion, response};

#[test]
fn a_tool_whose_hardware_or_model_is_absent_says_so() {
    let garden = Garden::new(PLANT);
    for (tool, params, words) in [
        ("status", json!({}), "no reading of any sensor"),
        ("body_state", json!({}), "x, y, battery"),
        ("electro", json!({}), "no electro sensor"),
        ("vision", json!({}), "has no camera"),
        ("spectral_scan", json!({}), "has no light"),
        ("water", json!({ "amountMl": 100 }), "has no pump"),
        ("fertilize", json!({}), "has no doser"),
        ("light_treat", json!({ "band": "red", "seconds": 5 }), "has no light"),
        ("move", json!({ "x": 1, "y": 1 }), "has no motor"),
        ("ask", json!({ "question": "Well?" }), "creel reviewer setup"),
        ("diary", json!({}), "creel reviewer setup"),
    ] {
        assert_says(&garden.call(&format!("plant_{tool}"), params), &["\"available\":false", words]);
    }
    assert_eq!(garden.spent("plant.questions"), 0.0);
    assert_eq!(garden.call("plant_hardware", json!({}))["actuators"]["wired"], json!([]));
    for (tool, params, words) in [
        ("plant_water", json!({}), "`amountMl` is missing"),
        ("plant_water", json!({ "amountMl": "300" }), "must be a number"),
        ("plant_water", json!({ "amount_ml": 300 }), "Did you mean `amountMl`?"),
        ("plant_water", json!([300]), "must be a JSON object"),
        ("plant_light_treat", json!({ "band": "UVB", "seconds": 5 }), "must be one of"),
        ("plant_spectral_scan", json!({ "bands": "uvb" }), "is no step"),
        ("plant_history", json!({ "hours": 1e300 }), "at most"),
        ("plant_explain", json!({ "condition": "mildew" }), "root_rot"),
        ("plant_prune", json!({}), "plant_water"),
    ] {
        assert_says(&garden.call(tool, params)["error"], &[words]);
    }
}

#[test]
fn history_and_diagnosis_follow_the_readings_and_one_camera_is_one_source() {
    let (mut garden, board) = Garden::serial("[\"camera\"]");
    for soil in [60, 45, 20] {
        garden.pass(3600);
        garden.feed(&board, json!({ "soil": soil, "temperature": 21 }));
    }
    let stats = garden.call("plant_history", json!({ "hours": 6 }))["stats"].take();
    assert_eq!(
        stats["soil"],
        json!({ "min": 20, "max": 60, "average": 41.667, "change": -40, "trend": "falling", "count": 3 })
    );
    assert_eq!(stats["temperature"]["trend"], "steady");
    assert_eq!(garden.call("plant_history", json!({ "hours": 0.5 }))["stats"]["soil"]["count"], 1);
    assert_says(
        &garden.call("plant_diagnose", json!({})),
        &["soil_low", "soil is 20%, and should be 30 to 70", "Water once"],
    );
    assert_eq!(
        garden.call("plant_explain", json!({ "condition": "Root rot" }))["leadsTo"],
        json!(["drought_stress"])
    );

    let sources = |claim: &str| {
        garden.call("plant_check_evidence", json!({ "claim": claim }))["sources"].as_array().unwrap().len()
    };
    garden.call("plant_remember", json!({ "note": "{\"soil2\": 3, \"wilting\": 1}" }));
    assert_eq!(sources("soil_low"), 1);
    board.answers(json!({ "wilting": 0.6, "browning": 0.5, "description": "It droops." }));
    assert_eq!(
        garden.call("plant_vision", json!({}))["readings"],
        json!({ "wilting": 0.6, "browning": 0.5 })
    );
    assert_eq!((sources("soil_low"), sources("drought_stress")), (2, 1));
    garden.feed(&board, json!({ "soil": 50 }));
    assert_eq!(sources("soil_low"), 1);

    garden.user.ok(&["stop"]);
    garden.restart();
    assert_eq!(garden.call("plant_history", json!({ "hours": 9000 }))["stats"]["soil"]["count"], 4);

    garden.user.ok(&["stop"]);
    garden.user.write(".creel/devices.db", &"damage ".repeat(1000));
    garden.user.write(".creel/devices.db-wal", "");
    garden.restart();
    assert_says(&garden.call("plant_history", json!({})), &["devices.db: it is damaged; move it aside"]);
    std::fs::remove_file(garden.user.home.join(".creel/devices.db")).unwrap();
    assert_eq!(garden.call("plant_history", json!({}))["readings"], 0);
}

#[test]
fn an_erasure_reaches_the_notes() {
    let garden = Garden::new(PLANT);
    garden.pass(-3 * 86_400);
    garden.call("plant_remember", json!({ "note": "a gift from an aunt" }));
    garden.pass(3 * 86_400);
    garden.call("plant_remember", json!({ "note": "a gift from a neighbour" }));
    garden.user.ok(&["erase", "--older-than", "1d"]);
    let found = garden.call("plant_recall", json!({ "query": "gift" }))["episodes"].to_string();
    assert!(found.contains("neighbour") && !found.contains("aunt"), "{found}");
    let kept = ["devices.db", "devices.db-wal"]
        .map(|name| std::fs::read(garden.user.home.join(".creel").join(name)).unwrap());
    assert!(!String::from_utf8_lossy(&kept.concat()).contains("aunt"));
}

#[test]
fn questions_and_recall_use_the_model_and_recall_works_without_it() {
    let (model, (board, path)) = (Model::new(), Board::serial());
    let reviewer = format!("[reviewer]\nurl = \"{}\"\nmodel = \"some-model\"\n", model.url);
    let garden = Garden::new(&format!(
        "{reviewer}{PLANT}embedding-model = \"vectors\"\n[[device.link]]\nserial = {path:?}\n"
    ))
    .connected();
    garden.feed(&board, json!({ "soil": 22 }));
    model.responds(|request| match request.fields["input"].as_array() {
        None => completion("I am thirsty."),
        Some(texts) => {
            let is_about_pests =
                |text: &Value| ["Aphids", "insects"].iter().any(|word| text.to_string().contains(word));
            let item =
                |text| json!({ "embedding": if is_about_pests(text) { [1.0, 0.1] } else { [0.1, 1.0] } });
            response(200, &json!({ "data": texts.iter().map(item).collect::<Vec<_>>() }).to_string())
        }
    });
    assert_eq!(garden.call("plant_ask", json!({ "question": "How are you?" }))["reply"], "I am thirsty.");
    crate::assert_has(model.requests()[0].text("/messages/1/content"), &["soil is 22%", "How are you?"]);
    for note in ["Aphids on the new shoots", "Repotted into fresh soil"] {
        assert_eq!(garden.call("plant_remember", json!({ "note": note }))["recorded"], true);
    }
    assert_eq!(garden.call("plant_diary", json!({}))["entry"], "I am thirsty.");

    let recall = |query: &str| garden.call("plant_recall", json!({ "query": query }));
    let found = recall("small insects");
    assert_eq!(
        (&found["search"], &found["episodes"][0]["what"]),
        (&json!("semantic"), &json!("Aphids on the new shoots"))
    );
    let before = model.count();
    recall("small insects");
    assert!(model.requests()[before..].iter().all(|request| !request.fields.to_string().contains("Aphids")));

    model.responds(|_| response(404, "no such route"));
    let found = recall("when was it repotted");
    assert_eq!(
        (&found["search"], &found["episodes"][0]["what"]),
        (&json!("full-text"), &json!("Repotted into fresh soil"))
    );
    assert_eq!(recall("small insects")["episodes"], json!([]));
}
