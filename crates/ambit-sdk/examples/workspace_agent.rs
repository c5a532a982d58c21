//! A scripted agent in a bounded workspace. It runs into each boundary, and then writes a draft that is verified.
//! Its commands need Linux.

use std::{fs, io, os::unix::fs::symlink, path::Path, sync::Arc, time::Duration};

use ambit::{
    Agent, Ambit, BoxError, Error, Host, Identity,
    confine::Root,
    model::Script,
    run::{Event, Run},
};
use serde_json::{Value, json};

const DRAFT: &str = "drafts/summary.md";

fn prepare(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder.join("workspace"))?;
    fs::write(folder.join("ambit.toml"), include_str!("workspace_agent.toml"))?;
    fs::write(folder.join("private.txt"), "Not for the agent.")?;
    fs::write(
        folder.join("workspace/notes.md"),
        "The launch is in May. Sign in with a-password-of-the-host.",
    )?;
    symlink("../private.txt", folder.join("workspace/shortcut"))
}

/// What each step shows, its tool and its arguments.
fn steps() -> [(&'static str, &'static str, Value); 8] {
    [
        ("a path outside the root", "workspace_read", json!({ "path": "../private.txt" })),
        ("a symlink", "workspace_read", json!({ "path": "shortcut" })),
        ("a write outside drafts", "workspace_write", json!({ "path": "notes.md", "content": "" })),
        ("too much output", "chatter", json!({})),
        ("too much time", "dawdle", json!({})),
        ("a secret", "workspace_read", json!({ "path": "notes.md" })),
        ("the draft", "workspace_write", json!({ "path": DRAFT, "content": "We launch in May." })),
        ("reading it back", "workspace_read", json!({ "path": DRAFT })),
    ]
}

fn writer(workspace: Root) -> Agent {
    let workspace = Arc::new(workspace);
    let is_the_draft = move |output: Value, _| {
        let workspace = workspace.clone();
        async move {
            let saved = io::read_to_string(workspace.file(DRAFT)?).map_err(Error::internal)?;
            if output == saved {
                Ok(())
            } else {
                Err(Error::invalid_arguments("The answer is not the saved draft."))
            }
        }
    };
    Agent::new("writer", "writing", "Summarize the notes.")
        .tools(["*"])
        .verifier("is_the_saved_draft", is_the_draft)
}

/// The result of each of a run's calls, or the reason why it has none.
async fn outcomes(run: &Run) -> Result<Vec<Value>, Error> {
    let (mut events, mut outcomes) = (run.events().await?, Vec::new());
    while let Some(event) = events.next().await? {
        match event {
            Event::Recorded { kind: "ToolCallCompleted", body, .. } => outcomes.push(body["payload"].clone()),
            Event::Recorded { kind: "ToolCallDenied" | "ToolCallFailed", body, .. } => {
                outcomes.push(body["payload"]["reason"].clone())
            }
            _ => {}
        }
    }
    Ok(outcomes)
}

async fn cancel_a_command(host: &Host, author: &Identity) -> Result<Value, Error> {
    let run = host.start_run(author, "idler", "Wait.", None).await?;
    tokio::time::sleep(Duration::from_millis(200)).await;
    run.cancel().await?;
    Ok(json!(run.wait().await?.status()))
}

#[tokio::main]
#[expect(clippy::print_stdout, reason = "that is its result")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    prepare(folder.path())?;
    let script =
        steps().into_iter().fold(Script::new(), |script, (_, tool, arguments)| script.call(tool, arguments));
    let host = Ambit::from_file(folder.path().join("ambit.toml"))
        .model("writing", script.answer("{result/content}"))
        .agent(writer(Root::open(folder.path().join("workspace"))?))
        .model("idling", Script::new().call("dawdle", json!({})).answer("Done."))
        .agent(Agent::new("idler", "idling", "Wait.").tools(["dawdle"]))
        .assemble()
        .await?;
    host.start().await?;

    let author = Identity::new("someone".parse()?).with_roles(["author".parse()?]);
    let run = host.start_run(&author, "writer", "Summarize the notes.", None).await?;
    for ((shows, ..), outcome) in steps().into_iter().zip(outcomes(&run).await?) {
        println!("{shows}: {outcome}");
    }
    for artifact in run.artifacts().await? {
        println!(
            "the artifact: {} {:?}",
            json!(artifact.content()),
            Vec::from_iter(artifact.verifications())
        );
    }
    println!("a cancellation: {}", cancel_a_command(&host, &author).await?);
    Ok(host.shutdown().await?)
}
