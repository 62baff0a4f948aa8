site_name: SteadyGAN
site_description: A GAN trainer for your own pictures, on stock PyTorch
use_directory_urls: false  # so that the site also opens from a disk

theme:
  name: readthedocs
  highlightjs: false  # or each page would fetch a script
extra_css: [site.css]

markdown_extensions:
  - toc:
      permalink: true

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here: index.md
  - Installing: install.md
  - Tutorials:
      - From a folder to a print and a film: tutorials/print-and-film.md
      - Moving from NVIDIA's trainer: tutorials/from-nvidia.md
      - Trying a new loss: tutorials/new-loss.md
  - Training:
      - time.md
      - browser-training.md
      - datasets.md
      - labels.md
      - training.md
      - choosing.md
      - resuming.md
      - stops.md
      - privacy.md
      - colab.md
  - Judging a run:
      - report.md
      - metrics.md
      - sweep.md
  - Using a network:
      - using.md
      - studio.md
      - live.md
      - editing.md
      - project.md
      - blend.md
      - video.md
      - export.md
      - piece.md
  - Recipes:
      - Overview: recipes.md
      - recipes/prints.md
      - recipes/quick.md
      - recipes/stylegan2.md
      - recipes/stylegan3.md
      - recipes/r3gan.md
      - recipes/projected.md
      - recipes/static.md
      - recipes/pggan.md
      - recipes/mspie.md
      - recipes/ddpm.md
      - recipes/dpgan.md
      - recipes/pix2pix.md
      - recipes/cyclegan.md
      - recipes/singan.md
      - recipes/classifier.md
  - Other trainers:
      - from-nvidia.md
      - nvidia-pickles.md
      - networks.md
  - Speed and limits:
      - performance.md
      - gpu.md
      - limits.md
  - Programming:
      - api.md
      - extending.md
      - snapshots.md
      - architecture.md
