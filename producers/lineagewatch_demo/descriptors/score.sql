-- Points for an unusual amount, a far country and the small hours.
SELECT *,
       45 * (cents > 8 * median(cents) OVER (PARTITION BY iban))::INT
     + 30 * (country NOT IN ('DE', 'AT', 'FR'))::INT
     + 25 * (hour(paid_at) < 6)::INT AS risk
FROM frame
