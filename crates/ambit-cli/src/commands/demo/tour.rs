//! The whole story on a sample database, through the same code as the other commands.

use ambit_core::{Caller, Error, Identity, Issuer, UserId};
use ambit_engine::{
    ApprovalDecision, ApprovalView, CallRequest, Engine, RunListRequest, RunRequest, Viewer, new_request_id,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    commands::{Context, audit, call, evidence, runs},
    failure::Failure,
    output::indented,
    story,
};

const QUESTION: &str = "What have I spent in all?";

#[derive(Serialize)]
pub(super) struct Step {
    title: &'static str,
    command: String,
    output: String,
}

/// `tables` is what `init` has said.
pub(super) async fn steps(engine: &Engine, context: &Context, tables: String) -> Result<Vec<Step>, Failure> {
    let mut steps = vec![Step {
        title: "Ambit reads the schema, and works out who owns each row.",
        command: "ambit init sqlite:sample.db --tenant accounts.id --shared products --writable invoices"
            .into(),
        output: tables,
    }];
    let spending = json!({
        "entity": "invoice_lines",
        "metrics": [{ "fn": "sum", "field": "amount", "as": "spent" }],
        "groupBy": [{ "field": "products.name", "as": "product" }],
    });
    let of_other =
        json!({ "entity": "invoices", "where": [{ "field": "account_id", "op": "eq", "value": 2 }] });
    let calls = [
        ("Tenant 1 asks: what have I spent, by product?", "data_aggregate", &spending, "1", "reader"),
        ("Tenant 2 asks the same, and gets its own answer.", "data_aggregate", &spending, "2", "reader"),
        ("No argument reaches another tenant's rows.", "data_query", &of_other, "1", "reader"),
        (
            "A caller whom no rule names is refused.",
            "data_query",
            &json!({ "entity": "invoices" }),
            "1",
            "guest",
        ),
    ];
    for (title, tool, arguments, tenant, role) in calls {
        let command = format!("ambit call {tool} '{arguments}' --tenant {tenant} --role {role}");
        steps.push(Step { title, command, output: call(engine, tool, arguments, tenant, role).await });
    }

    steps.extend(run_agent(engine).await?);
    steps.extend(write(engine).await?);
    steps.push(Step {
        title: "Every call was recorded before its reply, the refusal too.",
        command: "ambit runs list".into(),
        output: runs::list(&engine.runs().list(Viewer::Host, RunListRequest::default()).await?),
    });
    steps.push(Step {
        title: "An edit to that record would show.",
        command: "ambit audit verify".into(),
        output: audit::describe(&audit::verify(context).await?),
    });
    Ok(steps)
}

pub(super) fn caller(tenant: &str, role: &str) -> Caller {
    let user = if role == "approver" { "reviewer".parse().ok() } else { None };
    Issuer::Local.issue(
        Identity::new(user.unwrap_or_else(UserId::local))
            .with_tenant(tenant.parse().ok())
            .with_roles(role.parse()),
    )
}

async fn run_agent(engine: &Engine) -> Result<[Step; 2], Error> {
    let (caller, history) = (caller("1", "reader"), engine.runs());
    let request = RunRequest {
        caller,
        agent: "assistant".into(),
        goal: QUESTION.into(),
        input: None,
        request_id: new_request_id(),
    };
    let id = engine.runs().start(request, None).await?.run_id;
    engine.runs().wait(Viewer::Host, &id).await?;
    let run = history.get_with_events(Viewer::Host, &id).await?;
    let told: String = run.events.iter().filter_map(story::step).map(|step| step + "\n").collect();
    let verified =
        evidence::verify(&history.evidence(Viewer::Host, &id).await?, &engine.ledger().public_key())?;
    Ok([
        Step {
            title: "An agent passes the same gate. Its model is scripted here, and first tries a withheld table.",
            command: format!("ambit run assistant '{QUESTION}' --tenant 1 --role reader"),
            output: told + &story::ending(&run, false),
        },
        Step {
            title: "An outsider can verify what happened, with only a file and a public key.",
            command: format!(
                "ambit evidence export {id} > run.json\n  $ ambit evidence key > key.pem\n  $ ambit evidence verify run.json --key key.pem"
            ),
            output: evidence::describe(&verified),
        },
    ])
}

async fn write(engine: &Engine) -> Result<[Step; 5], Failure> {
    let (writer, key) = (caller("1", "writer"), json!({ "id": 3 }));
    let change = json!({ "entity": "invoices", "key": key, "values": { "issued_on": "2026-03-02" } });
    let proposed =
        engine.calls().call(CallRequest::new(writer.clone(), "data_update", change.clone())).await?;
    let approved = approve(
        engine,
        "A second person approves. It happens once, unless the row has changed.",
        proposed.approval.as_ref(),
    )
    .await?;
    let undo = engine.runs().undo(Viewer::Caller(&writer), &proposed.run_id, new_request_id(), None).await?;
    let undone = approve(engine, "That is approved too.", undo.approvals.first()).await?;
    let read = json!({ "entity": "invoices" });
    Ok([
        Step {
            title: "A write changes nothing at first. It is previewed, and waits.",
            command: format!("ambit call data_update '{change}' --tenant 1 --role writer"),
            output: call::describe(&proposed),
        },
        approved,
        Step {
            title: "An undo is a write like any other, under the same rules.",
            command: format!("ambit runs undo {} --tenant 1 --role writer", proposed.run_id),
            output: story::ending(&undo, false),
        },
        undone,
        Step {
            title: "The row is as it was.",
            command: format!("ambit call data_query '{read}' --tenant 1 --role reader"),
            output: call(engine, "data_query", &read, "1", "reader").await,
        },
    ])
}

async fn approve(
    engine: &Engine,
    title: &'static str,
    approval: Option<&ApprovalView>,
) -> Result<Step, Failure> {
    let (approver, id) =
        (caller("1", "approver"), &approval.ok_or_else(|| Error::internal("the write did not wait"))?.id);
    engine
        .approvals()
        .decide(&approver, &id.to_string(), &ApprovalDecision { approved: true, comment: None }, None)
        .await?;
    let decided = engine.approvals().wait_after_decision(&approver, id).await?;
    Ok(Step {
        title,
        command: format!("ambit approvals approve {id} --tenant 1 --user reviewer --role approver"),
        output: decided
            .reply
            .transpose()?
            .map_or_else(|| story::ending(&decided.run, false), |reply| call::describe(&reply)),
    })
}

async fn call(engine: &Engine, tool: &str, arguments: &Value, tenant: &str, role: &str) -> String {
    match engine.calls().call(CallRequest::new(caller(tenant, role), tool, arguments.clone())).await {
        Ok(reply) => call::describe(&reply),
        Err(refusal) => format!("error: {}", refusal.error),
    }
}

pub(super) fn describe((step, number): (&Step, u32)) -> String {
    format!("{number}. {}\n\n  $ {}\n{}\n\n", step.title, step.command, indented(&step.output))
}
