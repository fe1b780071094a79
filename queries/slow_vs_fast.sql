-- Where the slow requests of each operation spend the time that its fast ones do not.
--
-- A request is slow if it takes more than 1.5 times the median of its operation.
-- `fast_ns` and `slow_ns` are means per request, on the critical path.
WITH classified AS (
    SELECT recording, trace_id, operation,
           duration_ns > 1.5 * median(duration_ns) OVER (PARTITION BY operation) AS slow
    FROM requests
    WHERE NOT unfinished
),
sized AS (
    SELECT *,
           count(*) OVER (PARTITION BY operation, slow) AS group_size,
           bool_or(slow) OVER (PARTITION BY operation) AS has_slow
    FROM classified
),
places AS (
    SELECT operation, span_name AS span, own_function AS function,
           CASE WHEN state = 'blocked' THEN coalesce(syscall, 'blocked') || ' wait' ELSE state END AS state,
           blamed_thread, blamed_function,
           sum(CASE WHEN slow THEN 0 ELSE duration_ns / group_size::double END) AS fast_ns,
           sum(CASE WHEN slow THEN duration_ns / group_size::double ELSE 0 END) AS slow_ns
    FROM critical_path((SELECT recording, trace_id FROM sized WHERE has_slow))
    JOIN sized USING (recording, trace_id)
    GROUP BY 1, 2, 3, 4, 5, 6
),
shares AS (
    SELECT *, 100 * (slow_ns - fast_ns) / sum(slow_ns - fast_ns) OVER (PARTITION BY operation) AS percent
    FROM places
)
SELECT operation, span, function, state, blamed_thread, blamed_function, fast_ns, slow_ns,
       round(percent, 1) AS "% of gap"
FROM shares
WHERE percent >= 0.5
ORDER BY operation, percent DESC;
