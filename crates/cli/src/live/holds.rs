//! `tidegate holds`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use tidegate_engine::desk::model::{Hold, Holds};

use super::client::{Client, query};
use super::connection::Options;
use super::words;
use crate::table::Column::{Left, Right};
use crate::table::table;

/// The most that the API gives at once.
const PAGE: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// Only keys that contain this text
    search: Option<String>,
    /// Only this policy's holds
    #[arg(short, long, value_name = "NAME")]
    policy: Option<String>,
    /// Stop after this many
    #[arg(short = 'n', long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let client = Client::new(&args.options)?;
    let most = args.limit.map_or(usize::MAX, |limit| limit as usize);
    let (mut holds, mut objects, mut cursor) = (Vec::new(), Vec::new(), None);
    let now = loop {
        let limit = (most - holds.len()).min(PAGE).to_string();
        let parameters = [
            ("policy", args.policy.as_deref()),
            ("search", args.search.as_deref()),
            ("cursor", cursor.as_deref()),
            ("limit", Some(&limit)),
        ];
        let mut page = client.get::<Holds>(&query("holds", &parameters))?;
        holds.extend(page.value.holds);
        let listed = page.json.get_mut("holds").and_then(|it| it.as_array_mut());
        if let Some(listed) = listed.filter(|_| args.options.json) {
            objects.append(listed);
        }
        cursor = page.value.next;
        if cursor.is_none() || holds.len() >= most {
            break page.now;
        }
    };
    holds.sort_by(|a, b| (&a.policy, a.until, &a.key).cmp(&(&b.policy, b.until, &b.key)));
    let row = |hold: Hold| {
        [
            hold.policy.unwrap_or(words::NONE.into()),
            hold.action,
            if hold.manual { "hand" } else { "policy" }.into(),
            hold.until.to_string(),
            words::between(now, hold.until),
            words::key(&hold.key),
        ]
    };
    let columns = [
        Left("POLICY"),
        Left("ACTION"),
        Left("BY"),
        Left("UNTIL"),
        Right("LEFT"),
        Left("KEY"),
    ];
    client.print(out, &json!({ "holds": objects, "next": cursor }), || {
        table(columns, holds.into_iter().map(row))
    })?;
    if cursor.is_some() {
        writeln!(io::stderr(), "There are more than these {most}.")?;
    }
    Ok(())
}
