function setup()
    % SETUP Check the package's MEX file, and compile one if need be.
    %   gpuferry.setup sends a host array and a gpuArray there and back with the MEX file
    %   that came in the zip. Only if that fails does it compile one, with mex. In Octave it
    %   always compiles, with mkoctfile. Compiling needs a C compiler and the right to write
    %   in the package's folder. The package is left on this session's path.
    %
    %   Octave needs it once after unzipping. In MATLAB, run it if a call fails for no reason
    %   of yours, and after a change of release or of toolboxes if it had to compile. The
    %   folder can be moved afterwards. Running it again ends this process's exports of
    %   lifetime 'process', and no others.
    %
    %   Its failures are gpuferry:setupFailed. In Octave, put
    %   warning('off', 'Octave:shadowed-function') before addpath to silence a false warning.
    %
    %   Example:
    %     addpath('~/gpuferry');
    %     gpuferry.setup;
    %     savepath;
    %
    %   See also gpuferry.doctor, mex.

    files = gpuferry.internal.install.layout();
    problem = gpuferry.internal.install.missingPart(files);
    if isempty(problem) && ~exist(files.sources, 'dir')
        problem = sprintf('%s is missing. Only the zip has it; a CMake install needs no setup', ...
                          files.sources);
    end
    if ~isempty(problem)
        error('gpuferry:setupFailed', 'gpuferry.setup: %s', problem);
    end

    % The package may have been found through the working folder, which compiling leaves.
    addpath(files.root);
    if ~ispc
        % Some ways of unzipping lose the execute bit. If this fails, the check says so.
        gpuferry.internal.install.runOn('chmod +x %s', files.command);
    end

    if ~exist(files.prebuilt, 'file') || ~prebuiltWorks(files)
        compileAndCheck(files);
    end
    fprintf('gpuferry is ready. Run savepath to keep it on the path.\n');
    if isPoolOpen()
        fprintf(['The workers of the open pool keep the MEX file that they have loaded. If you ' ...
                 'unzipped or compiled another since, restart the pool: delete(gcp).\n']);
    end
end

function works = prebuiltWorks(files)
    prebuilt = gpuferry.internal.install.readBytes(files.prebuilt);
    earlier = prebuilt;
    if exist(files.gateway, 'file')
        earlier = gpuferry.internal.install.readBytes(files.gateway);
    end
    [result, gpu] = tryGateway(files, prebuilt, earlier);
    if isempty(result.problem) && strcmp(gpu, 'refused') && ~isequal(earlier, prebuilt)
        result.problem = 'no gpuArray can be tried here, and it was found wanting before';
    end
    works = isempty(result.problem);
    if works
        replaceGateway(files, prebuilt);
        fprintf('Checked the prebuilt MEX file: %s.\n', result.finding);
    else
        fprintf('The prebuilt MEX file failed its check: %s\n', result.problem);
    end
end

function [result, gpu] = tryGateway(files, bytes, earlier)
    % The earlier one comes back after Ctrl-C too. That also unloads this one, so that the user can
    % still choose GPUFERRY_SPACE.
    replaceGateway(files, bytes);
    restore = onCleanup(@() replaceGateway(files, earlier));
    [result, gpu] = gpuferry.internal.install.checkProcess();
    if isempty(result.problem)
        result.problem = whyToolboxIsUnused();
    end
end

function problem = whyToolboxIsUnused()
    % A login node has no GPU to try, and sets up for nodes that have one.
    problem = gpuferry.internal.call('gpuLibraryObstacle');
    if ~isempty(problem)
        toolbox = gpuferry.internal.install.findToolbox();
        if ~isempty(toolbox.obstacle)
            problem = '';
        end
    end
end

function compileAndCheck(files)
    toolbox = gpuferry.internal.install.findToolbox();
    if isempty(toolbox.obstacle)
        fprintf('Compiling for gpuArrays and host arrays.\n');
    else
        fprintf('Compiling for host arrays only, since %s.\n', toolbox.obstacle);
    end
    gateway = gpuferry.internal.install.compile(files, toolbox);
    if ispc
        copyBesideGateway(files);
    end
    replaceGateway(files, gateway);

    result = gpuferry.internal.install.checkProcess();
    unloadGateway();
    if ~isempty(result.problem)
        error('gpuferry:setupFailed', ...
              'gpuferry.setup: the MEX file was built, but %s\nRun gpuferry.doctor', ...
              result.problem);
    end
    fprintf('Checked: %s.\n', result.finding);
end

function copyBesideGateway(files)
    % Windows has no rpath, but looks beside a compiled MEX file. The library looks beside itself.
    for file = {files.library, files.command}
        [~, name, extension] = fileparts(file{1});
        copy = fullfile(fileparts(files.gateway), [name extension]);
        gpuferry.internal.install.writeBytes(copy, gpuferry.internal.install.readBytes(file{1}));
    end
end

function replaceGateway(files, bytes)
    unloadGateway();
    gpuferry.internal.install.writeBytes(files.gateway, bytes);
    rehash;
    unloadGateway();
end

function unloadGateway()
    try
        gpuferry.internal.unlock();
    catch
        % Octave loads a function to see if it is locked. One that won't load is not.
    end
    builtin('clear', 'gpuferry.internal.gateway');
end

function answer = isPoolOpen()
    try
        answer = ~isempty(gcp('nocreate'));
    catch
        answer = false; % there is no Parallel Computing Toolbox
    end
end
