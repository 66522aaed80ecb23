{{- /* Renders nothing. It refuses what values.schema.json cannot, or could not explain. */ -}}
{{- $v := .Values -}}
{{- $problems := list -}}

{{- /* Helm stores --set image.tag=20260101 as a float. A small or broken one may have been 2.0 or 1.10. */ -}}
{{- range $name, $image := dict "image" $v.image "scheduler.image" $v.scheduler.image -}}
  {{- if and (kindIs "float64" $image.tag) (not (regexMatch "^[0-9]{3,15}$" (toJson $image.tag))) -}}
    {{- $problems = append $problems (printf "%s.tag was read as the number %v; put it in quotes, or use --set-string" $name $image.tag) -}}
  {{- end -}}
{{- end -}}

{{- $ports := list $v.port $v.opsPort -}}
{{- if eq $v.culler.runAs "Sidecar" }}{{ $ports = append $ports $v.culler.opsPort }}{{ end -}}
{{- $ports = toStrings $ports -}}

{{- $narrowed := or $v.networkPolicy.allowedCIDRs $v.networkPolicy.allowedPeers -}}
{{- $excluded := (include "ballast.exclusion" . | fromYaml).values -}}
{{- range list
  (list (ne (len $ports) (len (uniq $ports)))
    "port, opsPort and culler.opsPort must differ, since they share a pod")
  (list (and $v.hostNetwork (has "10250" $ports))
    "with hostNetwork no port can be 10250, which is the kubelet's")
  (list (and $narrowed $v.hostNetwork)
    "networkPolicy.allowedCIDRs and allowedPeers do not protect pods with hostNetwork; use clientCA or a firewall")
  (list (and $narrowed (not $v.networkPolicy.enabled))
    "networkPolicy.allowedCIDRs and allowedPeers need networkPolicy.enabled")
  (list (and $v.certManager.issuerRef (not $v.certManager.enabled))
    "certManager.issuerRef needs certManager.enabled")
  (list (and $v.clientCA.allowedNames (not $v.clientCA.configMapName))
    "clientCA.allowedNames needs clientCA.configMapName")
  (list (and $v.clientCA.configMapName $v.scheduler.enabled (not $v.scheduler.clientCertSecretName))
    "with clientCA the scheduler needs scheduler.clientCertSecretName, or Ballast turns it away")
  (list (and $v.scheduler.enabled $v.schedulerNames (not (has "ballast-scheduler" $v.schedulerNames)))
    "with scheduler.enabled, schedulerNames must include ballast-scheduler")
  (list (and (eq $v.culler.runAs "None") $v.culler.settings)
    "culler.settings has no effect with culler.runAs: None")
  (list (and $v.culler.istio.enabled (ne $v.culler.runAs "Deployment"))
    "culler.istio.enabled needs culler.runAs: Deployment, so that the webhook stays out of the mesh")
  (list (and (eq $v.culler.runAs "None") (or $v.culler.jupyterhub.url $v.culler.notifyWebhook.urlSecret.name))
    "culler.jupyterhub and culler.notifyWebhook have no effect with culler.runAs: None")
  (list (ne (empty $v.culler.jupyterhub.url) (empty $v.culler.jupyterhub.tokenSecret.name))
    "culler.jupyterhub needs both url and tokenSecret.name")
  (list (and $v.culler.istio.ambient (not $v.culler.istio.enabled))
    "culler.istio.ambient needs culler.istio.enabled")
  (list (and $v.culler.settings.GPU_QUERY (not $v.culler.settings.PROMETHEUS_URL))
    "culler.settings.GPU_QUERY needs culler.settings.PROMETHEUS_URL")
  (list (and (not $v.serviceAccount.create) (not $v.serviceAccount.name))
    "serviceAccount.create: false needs serviceAccount.name")
  (list (hasKey (merge (dict) $v.podLabels $v.commonLabels) "app.kubernetes.io/name")
    "podLabels and commonLabels cannot set app.kubernetes.io/name, which selects the pods; use nameOverride")
  (list (has $v.test.namespace $excluded)
    (printf "test.namespace cannot be %s, whose pods are never sent to Ballast" $v.test.namespace))
-}}
  {{- if first . }}{{ $problems = append $problems (last .) }}{{ end -}}
{{- end -}}

{{- /* Rights, probes and the Service follow these values, and would not follow the flag. */ -}}
{{- $owned := dict
  "mode" "mode"
  "dry-run" "culler.dryRun"
  "surge-evictions" "surgeEvictions"
  "listen" "port"
  "advertise" "port"
  "ops-listen" "opsPort or culler.opsPort"
  "name" "fullnameOverride"
  "namespace" "namespaceOverride"
  "namespaces" "webhook.namespaceSelector"
  "kube-system-pods" "webhook.kubeSystemPods"
-}}
{{- range $prefix, $given := dict "" $v "culler." $v.culler -}}
  {{- range $flag, $value := $owned -}}
    {{- range $given.extraArgs -}}
      {{- if eq (splitList "=" . | first) (print "--" $flag) -}}
        {{- $problems = append $problems (printf "%sextraArgs cannot hold --%s; set %s" $prefix $flag $value) -}}
      {{- end -}}
    {{- end -}}
    {{- range $given.extraEnv -}}
      {{- if eq .name (print "BALLAST_" ($flag | upper | replace "-" "_")) -}}
        {{- $problems = append $problems (printf "%sextraEnv cannot hold %s; set %s" $prefix .name $value) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- with $problems }}{{ fail (print "wrong values:\n- " (join "\n- " .)) }}{{ end -}}
