//! Columns of ASCII.

/// A longer cell pushes its own row along, and not the whole table.
const MAX_COLUMN: usize = 48;

/// A column's heading, and the side that its cells stand at.
#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

/// The lines of a table, with its headings first.
pub fn table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let mut all =
        vec![columns.map(|(Column::Left(heading) | Column::Right(heading))| heading.to_owned())];
    all.extend(rows);
    let mut widths = [0; N];
    for row in &all {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.len().clamp(*width, MAX_COLUMN);
        }
    }
    let line = |row: &[String; N]| {
        let mut line = String::new();
        for ((cell, column), width) in row.iter().zip(columns).zip(widths) {
            line += &match column {
                Column::Left(_) => format!("{cell:width$}  "),
                Column::Right(_) => format!("{cell:>width$}  "),
            };
        }
        line.trim_end().to_owned()
    };
    all.iter().map(line).collect()
}
