//! The steps that the demo prints. They run the same code as the commands that they show.

use ambit_core::{Caller, Error, Identity, Issuer, UserId};
use ambit_engine::{
    ApprovalDecision, ApprovalView, CallRequest, Engine, RunListRequest, RunRequest, Viewer, new_request_id,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    commands::{audit, call, context::Context, evidence, runs},
    failure::Failure,
    output::indented,
    run_display,
};

const QUESTION: &str = super::model::QUESTIONS[0];
const SPENDING: &str = "SELECT p.name, sum(amount) AS spent, round(100.0 * sum(amount) / sum(sum(amount)) OVER ()) AS percent \
    FROM invoice_lines JOIN products p ON p.id = product_id GROUP BY p.name ORDER BY spent DESC";

#[derive(Serialize)]
pub(super) struct Step {
    title: &'static str,
    command: String,
    output: String,
}

/// `tables` is the output of `init`.
pub(super) async fn steps(engine: &Engine, context: &Context, tables: String) -> Result<Vec<Step>, Failure> {
    let mut steps = Vec::new();
    let spending = json!({ "sql": SPENDING });
    let of_other = json!({ "sql": "SELECT * FROM invoices WHERE account_id = 2" });
    let calls = [
        (
            "Tenant 1 asks: what did I spend on each product, and what share is that? A model writes this SQL.",
            "data_sql",
            &spending,
            "1",
            "reader",
        ),
        (
            "The same SQL gives tenant 2 its own answer. It names no tenant.",
            "data_sql",
            &spending,
            "2",
            "reader",
        ),
        ("No query reaches another tenant's rows.", "data_sql", &of_other, "1", "reader"),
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

    steps.push(Step {
        title: "One command set this up. It read the schema, and worked out who owns each row.",
        command: "ambit init sqlite:sample.db --tenant accounts.id --shared products --writable invoices"
            .into(),
        output: tables,
    });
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
    let user = match role {
        "approver" => "reviewer".parse().ok(),
        "customer" => role.parse().ok(),
        _ => None,
    };
    Issuer::Local.issue(
        Identity::new(user.unwrap_or_else(UserId::local))
            .with_tenant(tenant.parse().ok())
            .with_roles(role.parse()),
    )
}

async fn run_agent(engine: &Engine) -> Result<[Step; 2], Error> {
    let caller = caller("1", "reader");
    let runs = engine.runs();
    let request = RunRequest {
        caller,
        agent: "assistant".into(),
        goal: QUESTION.into(),
        input: None,
        request_id: new_request_id(),
    };
    let id = engine.runs().start(request, None).await?.run_id;
    engine.runs().wait(Viewer::Host, &id).await?;
    let run = runs.get_with_events(Viewer::Host, &id).await?;
    let steps: String = run.events.iter().filter_map(run_display::step).map(|step| step + "\n").collect();
    let verified = evidence::verify(&runs.evidence(Viewer::Host, &id).await?, &engine.ledger().public_key())?;
    Ok([
        Step {
            title: "An agent passes the same gate. Its model is scripted here, and first tries a withheld table.",
            command: format!("ambit run assistant '{QUESTION}' --tenant 1 --role reader"),
            output: steps + &run_display::summary(&run, false),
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
    let writer = caller("1", "writer");
    let key = json!({ "id": 3 });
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
            output: run_display::summary(&undo, false),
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
    let approver = caller("1", "approver");
    let id = &approval.ok_or_else(|| Error::internal("the write did not wait"))?.id;
    let yes = ApprovalDecision { approved: true, comment: None };
    let decided = engine.approvals().decide_and_wait(&approver, &id.to_string(), &yes, None).await?;
    Ok(Step {
        title,
        command: format!("ambit approvals approve {id} --tenant 1 --user reviewer --role approver"),
        output: decided
            .reply
            .transpose()?
            .map_or_else(|| run_display::summary(&decided.run, false), |reply| call::describe(&reply)),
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
