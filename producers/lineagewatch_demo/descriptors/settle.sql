-- Payments that look stolen are not paid out.
SELECT merchant, paid_at::DATE AS day, count(*) AS payments, sum(cents)::BIGINT AS cents
FROM frame
WHERE risk < 70
GROUP BY ALL
