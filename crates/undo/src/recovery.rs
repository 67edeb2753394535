//! Makes the rows of a recovered database safe to undo from.

use consort_database::Losses;
use rusqlite::Connection;

/// Undoing half of a turn would do harm, and so would passing over one. So a turn that may have lost a step goes, with
/// every turn before it.
pub(crate) fn mend(sql: &Connection, losses: &Losses) -> rusqlite::Result<String> {
    for gap in losses.of("steps") {
        sql.execute(
            "DELETE FROM turns WHERE coalesce((SELECT min(seq) FROM steps WHERE turn = turns.id), 0) <= ?",
            [gap.end()],
        )?;
    }
    for gap in losses.of("turns") {
        sql.execute("DELETE FROM turns WHERE id <= ?", [gap.end()])?;
    }
    if !losses.is_empty() {
        // The next snapshot starts afresh. With no command on record, it takes nothing that it finds for an agent's work.
        sql.execute_batch(
            "DELETE FROM steps WHERE turn NOT IN (SELECT id FROM turns);
             DELETE FROM catalog;
             DELETE FROM commands;
             DELETE FROM meta WHERE name != 'seq';
             REPLACE INTO meta SELECT 'seq', max(
                 coalesce((SELECT value FROM meta WHERE name = 'seq'), 0),
                 coalesce((SELECT max(seq) + 1 FROM steps), 0) / 2 * 2,
                 coalesce((SELECT max(position) + 1 FROM turns), 0) / 2 * 2
             );
             INSERT INTO meta SELECT 'scanned_seq', value FROM meta WHERE name = 'seq';
             INSERT INTO meta SELECT 'file_bytes', coalesce(sum(size), 0) FROM objects WHERE data IS NULL;",
        )?;
    }
    let turns: u32 = sql.query_row("SELECT count(*) FROM turns", [], |row| row.get(0))?;
    let caveat = if losses.of("objects").next().is_some() {
        " Some saved copies of files were lost, and undo will name any that it needs."
    } else {
        ""
    };
    Ok(format!(
        "Turns still on record: {turns}. No file of the project was changed.{caveat}"
    ))
}
