// A small operator on controller-runtime and client-go, which test_controller_runtime.py runs.
//
// Every copy serves a webhook that labels ConfigMaps and runs a client-go informer, whose events it prints.
// The leader alone keeps a Secret with the text of each ConfigMap.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	informer "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

var (
	name      = flag.String("name", "", "what this copy signs its Secrets with")
	namespace = flag.String("namespace", "", "where to work")
	port      = flag.Int("port", 0, "the webhook's, on loopback")
	certs     = flag.String("certs", "", "a folder with tls.crt and tls.key")
)

type labeller struct{}

func (labeller) Default(_ context.Context, object runtime.Object) error {
	note := object.(*corev1.ConfigMap)
	if note.Data["text"] == "" {
		return errors.New("a note needs a text")
	}
	metav1.SetMetaDataLabel(&note.ObjectMeta, "reviewed", "yes")
	return nil
}

type copier struct{ client.Client }

func (c copier) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var note corev1.ConfigMap
	if err := c.Get(ctx, request.NamespacedName, &note); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: note.Namespace, Name: note.Name}}
	_, err := controllerutil.CreateOrPatch(ctx, c, &secret, func() error {
		secret.Data = map[string][]byte{"text": []byte(note.Data["text"]), "by": []byte(*name)}
		return ctrl.SetControllerReference(&note, &secret, c.Scheme())
	})
	return ctrl.Result{}, err
}

func printEvents(ctx context.Context, clients kubernetes.Interface) {
	say := func(what string, object any) {
		key, _ := informer.DeletionHandlingObjectToName(object)
		fmt.Println(what, key.Name)
	}
	source := informer.NewListWatchFromClient(clients.CoreV1().RESTClient(), "configmaps", *namespace, fields.Everything())
	_, controller := informer.NewInformerWithOptions(informer.InformerOptions{
		ListerWatcher: source,
		ObjectType:    &corev1.ConfigMap{},
		Handler: informer.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { say("added", object) },
			UpdateFunc: func(_, object any) { say("updated", object) },
			DeleteFunc: func(object any) { say("deleted", object) },
		},
	})
	controller.RunWithContext(ctx)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	ctx, config := ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie()
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Cache:                         cache.Options{DefaultNamespaces: map[string]cache.Config{*namespace: {}}},
		Metrics:                       metrics.Options{BindAddress: "0"},
		WebhookServer:                 webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certs}),
		LeaderElection:                true,
		LeaderElectionID:              "operator",
		LeaderElectionNamespace:       *namespace,
		LeaderElectionReleaseOnCancel: true,
		RetryPeriod:                   ptr.To(200 * time.Millisecond),
	})
	check(err)
	check(ctrl.NewWebhookManagedBy(manager).For(&corev1.ConfigMap{}).WithDefaulter(labeller{}).Complete())
	check(ctrl.NewControllerManagedBy(manager).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Complete(copier{manager.GetClient()}))
	go printEvents(ctx, kubernetes.NewForConfigOrDie(config))
	check(manager.Start(ctx))
}
