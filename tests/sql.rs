//! Runs the sqllogictest files in `tests/sql`.
//!
//! A file's first line, `# open: NAME…`, lists what it is run on: `example`, a script in
//! `tests/fixtures` (see `support::ctf`), or another file there.

use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tracefusion::Engine;
use tracefusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::support::{Sandbox, example, fixture, root};

struct Database(Engine);

#[async_trait::async_trait]
impl AsyncDB for Database {
    type Error = tracefusion::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> tracefusion::Result<DBOutput<DefaultColumnType>> {
        let result = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Any; result.schema().fields().len()];
        let options = FormatOptions::default().with_null("NULL");
        let mut rows = Vec::new();
        for batch in result.batches().await? {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
                .collect();
            rows.extend(
                (0..batch.num_rows()).map(|row| {
                    columns.iter().map(|column| column.value(row).to_string()).collect()
                }),
            );
        }
        Ok(if types.is_empty() {
            DBOutput::StatementComplete(0)
        } else {
            DBOutput::Rows { types, rows }
        })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files() {
    let mut failures = Vec::new();
    for file in std::fs::read_dir(root().join("tests/sql")).unwrap() {
        let file = file.unwrap().path();
        let text = std::fs::read_to_string(&file).unwrap();
        let sandbox = Sandbox::new();
        let names =
            text.lines().next().unwrap().strip_prefix("# open:").unwrap().split_whitespace();
        let path = |name: &str| match name {
            "example" => example(),
            _ if name.contains('.') => fixture(name),
            _ => {
                sandbox.trace(name);
                name.to_owned()
            }
        };
        let paths: Vec<_> = names.map(path).collect();
        let engine = sandbox.engine(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await;
        let mut runner = Runner::new(|| async { Ok(Database(engine.clone())) });
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(
                runner.run_async(record).await.err().map(|error| error.display(false).to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
