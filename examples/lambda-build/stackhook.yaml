version: 1
stacks:
  greeter:
    watch: [src/**, packages/**]
    build:
      run:
        - cp -R src dist
        - while read -r name; do cp -R "packages/$name" dist/; done < src/requirements.txt
      outputs: [dist/]
    cloudformation:
      template: template.yaml
      capabilities: [CAPABILITY_IAM, CAPABILITY_AUTO_EXPAND]
