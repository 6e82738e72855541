version: 1

stacks:
  site:
    pulumi:
      dir: site
      stack: dev
      image: pulumi/pulumi-python
      config:
        parameter: /site/banner
        banner: Welcome

rules:
  # A merge shows the preview. Someone then says `stackhook apply`.
  - apply: manual
