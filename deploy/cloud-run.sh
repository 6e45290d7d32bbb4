#!/usr/bin/env bash
# Sets plane up on Cloud Run, with Cloud Tasks and Cloud SQL. It has not been run against Google Cloud.
# IMAGE is the Dockerfile at the repository's root, built and pushed to a registry that the project can read.
set -euo pipefail
[ $# = 3 ] || { echo "usage: $0 PROJECT REGION IMAGE" >&2; exit 2; }
project=$1 region=$2 image=$3
export CLOUDSDK_CORE_PROJECT=$project

gcloud services enable {run,cloudtasks,sqladmin,secretmanager}.googleapis.com
account=plane@$project.iam.gserviceaccount.com
member=--member=serviceAccount:$account
gcloud iam service-accounts create plane
# The service has tasks signed in its own name.
gcloud iam service-accounts add-iam-policy-binding "$account" "$member" --role=roles/iam.serviceAccountUser

# A task must come again for as long as it fails.
gcloud tasks queues create plane --location="$region" --max-attempts=-1 --max-backoff=30s \
    --max-concurrent-dispatches=100
gcloud tasks queues add-iam-policy-binding plane --location="$region" "$member" --role=roles/cloudtasks.enqueuer

password=$(openssl rand -hex 24)
database=$project:$region:plane
gcloud sql instances create plane --region="$region" --database-version=POSTGRES_16 --edition=enterprise \
    --tier=db-custom-1-3840
gcloud sql databases create plane --instance=plane
gcloud sql users create plane --instance=plane --flags-file=<(echo "--password: '$password'")
gcloud projects add-iam-policy-binding "$project" "$member" --role=roles/cloudsql.client --condition=None

keep() {
    gcloud secrets create "$1" --data-file=-
    gcloud secrets add-iam-policy-binding "$1" "$member" --role=roles/secretmanager.secretAccessor
}
url=https://plane-$(gcloud projects describe "$project" --format='value(projectNumber)').$region.run.app
printf 'postgres://plane:%s@/plane?host=/cloudsql/%s' "$password" "$database" | keep plane-store
printf '[server]\nurl = "%s"\n' "$url" | keep plane-config

# A mounted secret's directory is read-only, so the home links to it.
start="ln -sf /config/config.toml /var/lib/plane/config.toml && exec plane serve --serverless"
start+=" --tasks projects/$project/locations/$region/queues/plane --account $account"
# plane checks each caller itself: tasks by their OIDC tokens, and people by plane's.
gcloud run deploy plane --region="$region" --image="$image" --service-account="$account" --allow-unauthenticated \
    --execution-environment=gen2 --memory=2Gi --concurrency=40 --max-instances=5 --timeout=300 --session-affinity \
    --add-cloudsql-instances="$database" \
    --set-secrets=PLANE_STORE=plane-store:latest,/config/config.toml=plane-config:latest \
    --command=/bin/sh --args="-c,$start"
echo "plane is at $url"
