"""Signs with the Standard Webhooks library. It takes a secret, then ID, AGE and BODY for each delivery."""

import json
import sys
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

secret, *words = sys.argv[1:]
for name, age, body in zip(words[::3], words[1::3], words[2::3], strict=True):
    time = datetime.now(UTC) - timedelta(seconds=int(age))
    signature = Webhook(secret).sign(name, time, body)
    headers = {"webhook-id": name, "webhook-timestamp": str(int(time.timestamp())), "webhook-signature": signature}
    print(json.dumps({"headers": headers, "body": body}))
