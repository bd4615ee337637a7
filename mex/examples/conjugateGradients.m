function x = conjugateGradients(job, index, count, A, b)
    % CONJUGATEGRADIENTS One of COUNT processes' part in solving A * x = b.
    %   A is symmetric and positive definite. Each process keeps only a block of its rows, on a
    %   GPU if it has one, and each returns the whole of x. JOB is a name that they share.
    %
    %   Example, in a pool:
    %     A = toeplitz(0.5 .^ (0:3999));
    %     spmd
    %         x = conjugateGradients('solve', spmdIndex, spmdSize, A, ones(4000, 1));
    %     end
    %
    %   Example, in a shell whose MATLABPATH has the package and this folder:
    %     for k in 1 2 3 4; do
    %       matlab -batch "load system; x = conjugateGradients('solve$$', $k, 4, A, b)" &
    %     done
    %
    %   See also heatEquation, gpuferry.Group.

    % The group ends with this function, also after an error or Ctrl-C.
    g = gpuferry.Group(job, index, count, 'Timeout', 600);
    own = floor((index - 1) * numel(b) / count) + 1:floor(index * numel(b) / count);
    rows = toGpuIfAny(A(own, :));
    residual = toGpuIfAny(b(own, 1));
    direction = residual;
    x = 0 * residual;

    % Every process gets the same bits of a sum, so all stop in the same round.
    squared = toHost(allReduce(g, residual' * residual));
    goal = 1e-24 * squared;
    for k = 1:10 * numel(b)
        if squared <= goal
            break
        end
        product = rows * allGather(g, direction, 1);
        step = squared / allReduce(g, direction' * product);
        x = x + step * direction;
        residual = residual - step * product;
        last = squared;
        squared = toHost(allReduce(g, residual' * residual));
        direction = residual + (squared / last) * direction;
    end
    assert(squared <= goal, 'It did not converge. Is A symmetric and positive definite?');
    x = allGather(g, x, 1, 'Location', 'host');
end
