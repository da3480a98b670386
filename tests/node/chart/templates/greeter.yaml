apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: busybox:local
          command: [sleep, "3600"]
          env: [{name: GREETING, value: {{ quote .Values.greeting }}}]
{{- if .Values.service }}
---
apiVersion: v1
kind: Service
metadata: {name: greeter}
spec:
  selector: {app: greeter}
  ports: [{port: 80}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:local", command: [echo, "to revision {{ .Release.Revision }}"]}
