# The least that consort needs in a namespace. Bind this role to whoever runs it:
#   kubectl create rolebinding consort-runner --role consort-runner --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: consort-runner
rules:
  # A waiting Job has a deadline, which the lead keeps moving.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # Over WebSocket this is `get`, and over SPDY `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # These say why a Job has no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
