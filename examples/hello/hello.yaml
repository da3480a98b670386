# Two small web servers behind a Service, and a Job that visits them by name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      containers:
        - name: web
          image: busybox
          command: [sh, -c, 'echo "Hello from $HOSTNAME" >/var/www/index.html; exec httpd -f -h /var/www']
          readinessProbe:
            httpGet: {port: 80}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: {app: hello}
  ports:
    - port: 80
---
apiVersion: batch/v1
kind: Job
metadata:
  name: visitor
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: visitor
          image: busybox
          command: [sh, -c, 'until wget -qO- http://hello 2>/dev/null; do sleep 0.1; done']
