/// Aligns rows in columns: the first `text_columns` to the left, and the rest, which hold figures, to the right.
pub(crate) fn table(rows: &[Vec<String>], text_columns: usize) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        // Padded by hand, since a format's width cannot exceed 65,535.
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column < text_columns { format!("{cell}{padding}") } else { padding + cell }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_of_any_width_is_aligned() {
        let rows = [vec!["é".to_owned(), "1".to_owned()], vec!["x".repeat(70_000), "22".to_owned()]];
        assert!(table(&rows, 1).lines().all(|line| line.chars().count() == 70_004));
    }
}
