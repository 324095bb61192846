//! The lab's Prometheus, and the shipped rules and dashboard in it.

use super::curl;
use crate::harness::prelude::*;

const API: &str = "http://127.0.0.1:9090/api/v1";
const DASHBOARD: &str = include_str!("../../../../config/monitoring/dashboard.json");
const ALERTS: &str = include_str!("../../../../config/monitoring/alerts.yaml");

pub fn start() -> Result<()> {
    at_exit(|| lab::fault("service stop prometheus"));
    lab::fault("service start prometheus")
}

fn query(expression: &str) -> Result<Vec<Value>> {
    let answer = curl(&["--data-urlencode", &format!("query={expression}"), &format!("{API}/query")])?;
    Ok(serde_json::from_str::<Value>(&answer)?["data"]["result"].items().to_vec())
}

fn number(sample: &Value) -> Result<f64> {
    Ok(sample["value"][1].text().parse()?)
}

pub fn value(expression: &str) -> Result<f64> {
    match &query(expression)?[..] {
        [only] => number(only),
        other => anyhow::bail!("{expression} gives {other:?}"),
    }
}

pub fn is(expression: &str, wanted: f64) -> Result<()> {
    let found = value(expression)?;
    ensure!(found == wanted, "{expression} is {found}, not {wanted}");
    Ok(())
}

pub fn lacks(expression: &str) -> Result<()> {
    let found = query(expression)?;
    ensure!(found.is_empty(), "{expression} gives {found:?}");
    Ok(())
}

pub fn every_alert_evaluates() -> Result<()> {
    let answer: Value = serde_json::from_str(&curl(&[&format!("{API}/rules")])?)?;
    let rules: Vec<_> = answer["data"]["groups"].items().iter().flat_map(|group| group["rules"].items()).collect();
    ensure!(rules.len() == ALERTS.matches("- alert:").count(), "{} rules are loaded", rules.len());
    for rule in rules {
        ensure!(rule["health"] == "ok", "{}: {}", rule["name"], rule["lastError"]);
    }
    // An alert on a misspelt metric would evaluate, and never fire.
    let words = ALERTS.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names: std::collections::BTreeSet<_> = words.filter(|word| word.starts_with("capi_etcd_")).collect();
    names.into_iter().try_for_each(|name| value(&format!("count({name})")).map(drop))
}

pub fn every_panel_has_data(store: Store) -> Result<()> {
    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    let fill = |text: &str| text.replace("$namespace", "default").replace("$name", store.name);
    let panels = dashboard["panels"].items();
    ensure!(!panels.is_empty(), "the dashboard has no panel");
    for panel in panels {
        ensure!(!panel["targets"].items().is_empty(), "panel {} has no query", panel["title"]);
        for target in panel["targets"].items() {
            let values = query(&fill(target["expr"].text()))?.iter().map(number).collect::<Result<Vec<_>>>()?;
            let has_data = !values.is_empty() && values.iter().all(|value| value.is_finite());
            ensure!(has_data, "panel {} shows {values:?}", panel["title"]);
        }
    }
    for variable in dashboard["templating"]["list"].items().iter().filter(|variable| variable["type"] == "query") {
        let call = variable["query"].text().strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')'));
        let (series, label) = call.and_then(|call| call.rsplit_once(", ")).context("not a label_values query")?;
        let offers = query(&fill(series))?.iter().any(|sample| sample["metric"][label].is_string());
        ensure!(offers, "variable {} offers nothing", variable["name"]);
    }
    Ok(())
}
