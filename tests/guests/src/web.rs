//! Nodes for the web page's tests.

use std::time::Duration;

use plane::{Failure, Result, Value, call, http, json, model, report, spawn, step};

#[plane::data]
enum Currency {
    Eur,
    Usd,
}

#[plane::data]
struct Terms {
    /// It is printed on each statement.
    memo: String,
    #[plane(min = 1, max = 28)]
    day: u32,
    currency: Currency,
    #[plane(default)]
    notify: bool,
}

/// Checks everyone's hours, asks for the terms and four signatures, and pays.
#[plane::node]
fn web_payroll(
    /// Where to POST each payment.
    bank: String,
    #[plane(default = 12)] people: u32,
    #[plane(default)] skip: Vec<u32>,
) -> Result<Value> {
    let staff = call(web_staff, (people, skip))?;
    plane::all(staff.iter().map(|id| spawn(web_check, id)).collect::<Result<Vec<_>>>()?)?;
    let terms = call(web_terms, ())?;
    let sign = |office: &str| step(web_sign, (office, staff.len())).label(office).spawn();
    let signers =
        plane::all(["audit", "finance", "legal", "staff"].map(sign).into_iter().collect::<Result<Vec<_>>>()?)?;
    let pay = |id: &u32| step(web_pay, (&bank, id)).label(format!("E-{id}")).spawn();
    let paid = plane::all_settled(staff.iter().map(pay).collect::<Result<Vec<_>>>()?)?;
    Ok(json!({ "paid": paid.into_iter().collect::<Result<Vec<_>>>()?.len(), "terms": terms, "signers": signers }))
}

#[plane::node]
fn web_staff(people: u32, skip: Vec<u32>) -> Vec<u32> {
    report::info(format_args!("{people} people, of whom {} are skipped", skip.len()));
    (0..people).filter(|id| !skip.contains(id)).collect()
}

#[plane::node]
fn web_check(id: u32) -> u32 {
    id
}

#[plane::node]
fn web_terms() -> Result<Terms> {
    plane::ask_form("On what terms is this month paid?")
}

#[plane::node]
fn web_sign(office: String, payments: usize) -> Result<String> {
    plane::approve("Sign the payroll", json!({ "for": office, "payments": payments }))
}

#[plane::node]
fn web_pay(bank: String, id: u32) -> Result<String> {
    http::post(bank).json(json!({ "employee": id })).send()?.text()
}

#[plane::commands]
enum Pressed {
    Choose { size: Vec<String>, note: String },
}

/// Draws `messages`, and gives what is chosen there.
#[plane::node(commands = Pressed)]
fn web_draw(messages: Vec<Value>) -> Result<Value> {
    messages.iter().try_for_each(report::ui)?;
    let Pressed::Choose { size, note } = plane::receive()?.command;
    Ok(json!([size, note]))
}

/// Gives the failure of each message that is not accepted.
#[plane::node]
fn web_try(messages: Vec<Value>) -> Result<Vec<Option<String>>> {
    let tries = messages.into_iter().map(|message| spawn(web_send, vec![message])).collect::<Result<Vec<_>>>()?;
    Ok(plane::all_settled(tries)?.into_iter().map(|tried| tried.err().map(|failure| failure.to_string())).collect())
}

#[plane::node]
fn web_send(messages: Vec<Value>) -> Result {
    messages.iter().try_for_each(report::ui)
}

#[plane::node]
fn web_chat(prompt: String) -> Result<String> {
    report::progress(1, 2, &prompt);
    model::prompt(prompt)
}

/// Puts `text` wherever a guest can.
#[plane::node]
fn web_shout(text: String) -> Result {
    report::warn(&text);
    println!("{text}");
    let link = json!({ "functionCall": { "@call": "openUrl", "args": { "url": format!("javascript:{text}") } } });
    let components = json!([
        { "id": "root", "component": "Column", "children": ["text", "image", "field", "button", "root"] },
        { "id": "text", "component": "Text", "text": text },
        { "id": "image", "component": "Image", "url": "/drawn.png", "description": text },
        { "id": "field", "component": "TextField", "label": text, "value": text, "placeholder": text },
        { "id": "button", "component": "Button", "child": "text", "action": link },
    ]);
    report::ui(json!({ "version": "1.0", "createSurface": { "surfaceId": text, "components": components } }))?;
    let pollution = json!({ "surfaceId": text, "path": "/__proto__/injected", "value": true });
    report::ui(json!({ "version": "1.0", "updateDataModel": pollution }))?;
    let echoes = (0..12).map(|_| step(web_echo, &text).label(&text).spawn()).collect::<Result<Vec<_>>>()?;
    plane::all_settled(echoes)?;
    std::fs::read(format!("/{text}")).ok();
    plane::approve(&text, json!({ &text: text }))?;
    plane::ask(&text)?;
    Err(Failure::new(&text).with_hint(&text))
}

#[plane::node]
fn web_echo(text: String) -> Result {
    Err(Failure::new(text))
}

/// Starts `wide` nodes side by side, and then `deep` in a row, with a pause before each.
#[plane::node]
fn web_grow(#[plane(default)] wide: u32, #[plane(default)] deep: u32, #[plane(default)] pause_ms: u64) -> Result {
    plane::all((0..wide).map(|id| spawn(web_check, id)).collect::<Result<Vec<_>>>()?)?;
    for id in 0..deep {
        if pause_ms > 0 {
            plane::sleep(Duration::from_millis(pause_ms))?;
        }
        call(web_check, id)?;
    }
    Ok(())
}
