-- A store as the first release wrote it. Every later version must open it, so never edit this file.
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1668248161;
PRAGMA user_version = 1;
CREATE TABLE objects (revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE reserved (revision INTEGER NOT NULL);
INSERT INTO reserved VALUES (100002);
INSERT INTO objects VALUES
(7, 'configmaps', '{"apiVersion":"v1","data":{"greeting":"héllo\n"},"kind":"ConfigMap","metadata":{"creationTimestamp":"2027-01-02T16:00:00Z","name":"kept","namespace":"default","uid":"0b9f6c1e-5d1a-4c56-9a53-1f0e6f3f7a01"}}'),
(8, 'customresourcedefinitions.apiextensions.k8s.io', '{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"creationTimestamp":"2027-01-02T16:00:00Z","generation":1,"name":"widgets.example.com","uid":"0b9f6c1e-5d1a-4c56-9a53-1f0e6f3f7a02"},"spec":{"conversion":{"strategy":"None"},"group":"example.com","names":{"kind":"Widget","listKind":"WidgetList","plural":"widgets","singular":"widget"},"scope":"Namespaced","versions":[{"name":"v1","schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}},"served":true,"storage":true}]},"status":{"acceptedNames":{"kind":"Widget","listKind":"WidgetList","plural":"widgets","singular":"widget"},"conditions":[{"lastTransitionTime":"2027-01-02T16:00:00Z","message":"no conflicts found","reason":"NoConflicts","status":"True","type":"NamesAccepted"},{"lastTransitionTime":"2027-01-02T16:00:00Z","message":"the initial names have been accepted","reason":"InitialNamesAccepted","status":"True","type":"Established"}],"storedVersions":["v1"]}}'),
(9, 'widgets.example.com', '{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"creationTimestamp":"2027-01-02T16:00:00Z","generation":1,"name":"kept","namespace":"default","uid":"0b9f6c1e-5d1a-4c56-9a53-1f0e6f3f7a03"},"spec":{"ratio":0.1,"size":9007199254740993}}');
