-- Where one request spent the time that another did not.
--
-- $target = NULL: a trace's id; by default the slowest request
-- $baseline = NULL: the same; by default the median request of the target's operation
-- $limit = 15: how many contexts to show
WITH target AS (FROM requests WHERE coalesce(trace_id = $target, true) ORDER BY duration_ns DESC, trace_id LIMIT 1),
candidates AS (
    SELECT *, abs(duration_ns - median(duration_ns) OVER ()) AS distance FROM requests
    WHERE coalesce(trace_id = $baseline, true) AND ($baseline IS NOT NULL OR operation IN (SELECT operation FROM target))
),
baseline AS (FROM candidates ORDER BY trace_id = (SELECT trace_id FROM target), distance, trace_id LIMIT 1)
SELECT stack, self_delta_ns, baseline_ns, target_ns
FROM flame_diff(baseline, target)
WHERE self_delta_ns <> 0
ORDER BY abs(self_delta_ns) DESC
LIMIT $limit;
