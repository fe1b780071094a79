-- What changed between two recordings, like for like.
--
-- $baseline = NULL: a recording's name; by default the earliest
-- $target = NULL: the same; by default the latest
-- $by = 'operation': the column that says which requests are alike
WITH others AS (SELECT recording, start_ts FROM recordings WHERE span_count > 0 AND recording NOT IN (coalesce($baseline, ''), coalesce($target, ''))),
before AS (SELECT coalesce($baseline, (SELECT recording FROM others ORDER BY start_ts, recording LIMIT 1)) AS recording),
after AS (SELECT coalesce($target, (SELECT recording FROM others ORDER BY start_ts DESC NULLS LAST, recording DESC LIMIT 1)) AS recording)
SELECT cause, change, service, span_name, blamed_thread, function, baseline_ns, target_ns,
       round(100 * share, 1) AS "% of gap", significant
FROM explain_diff((FROM requests WHERE NOT unfinished AND recording IN (FROM before)),
                  (FROM requests WHERE NOT unfinished AND recording IN (FROM after)), by => $by)
ORDER BY rank;
